//! The conditions under which the exact engines' reductions, rows and cuts hold.
//!
//! Each is tested where its rule is built, through [`Condition::is_met`] or [`Condition::applies`].
//! Those only pass their argument on, but the crate's own tests can waive a condition, and expect a
//! false claim to follow.

macro_rules! conditions {
    ($($(#[$reason:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Condition {
            $($(#[$reason])* $name,)*
        }

        #[cfg(test)]
        impl Condition {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

conditions! {
    // Merging gaps.
    /// A frozen file stops a rematerialisation, but not the original instruction.
    ConstantIsNotFrozen,
    /// A gap takes another's code only if it allows any,
    TakerIsOpen,
    /// charges nothing for having some,
    TakerHasNoSplitCost,
    /// forbids none,
    TakerIsNotFrozen,
    /// and runs no more often.
    TakerIsNoMoreFrequent,
    /// Code at the end of a block serves all its edges.
    EdgeIsOnlyExit,
    /// Code at the start of a block runs after all its edges.
    EdgeIsOnlyEntrance,
    /// An edge's code can make a second copy for a second parameter.
    EdgeBindsNothing,
    /// In a sparse layout, a block's last gap stands for those that a value skips.
    LayoutIsFull,

    // Sparse layouts.
    /// No gap follows a terminator.
    TerminatorShowsAll,
    /// The gap that a value's moves would be pushed down to may be frozen.
    FrozenBlockShowsAll,
    /// An ingredient has to be in place when a rematerialisation reads it.
    RecomputedValueIsShown,

    // Stretches.
    /// A read needs a copy that a lower state lacks.
    ReadEndsStretch,
    /// Moves are pulled up to a low only if a gap leads there,
    LowTakesMoves,
    /// and forbids none.
    LowIsNotFrozen,
    /// A low avoids a clobber only if every allocation has that,
    ClobberIsSure,
    /// and the value cannot be lower in another bank.
    ClobberedValueHasOneBank,
    /// A value may be in any cell of its level, and in another at each point.
    LevelLoadsLeast,

    // Merged nodes.
    /// No moves are pushed onto an edge that charges more for having any than that saves,
    SplitCostStopsPushing,
    /// into a gap that forbids some,
    FrozenFileStopsPushing,
    /// into a more frequent gap,
    NextGapIsNoMoreFrequent,
    /// or onto ways that are more frequent together.
    OtherWaysAreNoMoreFrequent,
    /// A way that has taken moves on credit has to vanish.
    CreditIsPaid,
    /// Moves are pushed up past a read only onto ways that are no more frequent,
    ReaderIsEnteredNoMoreOften,
    /// and only where no row limits the copies.
    BothAreOnlyRead,
    /// An ingredient has to be in place when a rematerialisation reads it.
    RecomputedValueIsAnchored,
    /// A move that destroys its source cannot be pushed past a read.
    FragileValueIsAnchored,

    // Cells and counting.
    /// A cell that a clobber hits is taken to be wholly clobbered.
    ClobberDividesCells,
    /// A move that destroys one of two copies leaves the other.
    FragileValueIsCounted,
    /// A parameter's copies are limited by its arguments'.
    ArgumentIsCounted,

    // Rows.
    /// A pure instruction may be left out.
    PureInstructionIsOptional,
    /// A pure value may be nowhere, and be made again.
    PureValueMayBeNowhere,
    /// A parameter that only `_` feeds can be in a register that nothing writes, so that nobody
    /// pays for it.
    UndefinedValueIsUnpaid,
    /// A def that is only kept from some uses may overwrite the others.
    EarlyDefAvoidsEveryUse,
    /// An operand at a small offset starts within a wide one.
    OffsetClearsOperand,
    /// One swap writes two values.
    SwapIsHalved,
    /// One group move writes all its lanes.
    LanesShareTheCost,
    /// The lanes of one move may be pushed into different gaps.
    RoundedGapKeepsWrites,
    /// A source survives if any move to the same zone keeps it.
    EveryWayDestroysSource,
    /// A cell can be written more often than it has locations, to replace destroyed copies.
    DestroyedCopyMayBeReplaced,
    /// A move within a cell is an escape from a cut, so it needs a variable.
    CutSeesMovesWithinCell,
    /// Copies in unnamed slots are only counted up to a limit.
    PlentyNeverRunsOut,
    /// Two operands in unnamed slots may be in the same one or not.
    UnnamedSlotsSuitAnyRelation,

    // Chain cuts.
    /// Under a smaller modulus, one location leaves several for the other.
    ModulusIsFileSize,
    /// A cycle of links may lead all the way round the file,
    CycleMayWrap,
    /// and so may the distance between two operands.
    DistanceMayWrap,
    /// A copy that is written may be in a new location.
    LinkMayBeRewritten,
    /// A trace can only start from a copy that is there.
    CopyMayBeAbsent,
    /// Two traces that arrive at one node may arrive at different copies.
    TracesMayMissEachOther,
    /// A relation only binds the operands of its own form.
    OperandMayBeElsewhere,
    /// Two values only exclude each other where both are anchored.
    CollisionIsAnchored,
    /// A use that is not destroyed can share its location with a survivor.
    ClaimedUseIsDestroyed,

    // Deadlock cuts.
    /// A value that can be made again may be overwritten.
    OccupantMustSurvive,
    /// A swap carries the copy that it overwrites.
    OccupantCannotSwap,
    /// A value that nothing wrote takes up no paid register.
    OccupantIsWritten,
    /// A value that has a copy outside may be overwritten, whether it had it at the start,
    OccupantMayStartOutside,
    /// or got it on the way.
    OccupantMayLeave,
    /// Paying for one more register makes room.
    DeadlockMayPayMore,
    /// Moves may be pushed off the path, past a node that is not anchored.
    DeadlockIsAnchored,

    // Benders cuts.
    /// A smaller clique leaves some locations to others.
    CliqueFillsPalette,
    /// A live range of which only a part is written needs a paid register only as long as it stays
    /// joined to that part.
    LiveRangeReachesItsWrite,
    /// Two live ranges only exclude each other where both are anchored.
    MeetingIsAnchored,
    /// Traces from one node to several others have to start from the same copy.
    TreeMayHaveTwoRoots,
    /// With more copies than the plan, heirs need not share them.
    InheritanceMayHaveMoreCopies,
    /// With more writes than the plan, a live range need not keep the locations it inherits.
    InheritanceMayHaveMoreWrites,
    /// One more paid register does not serve a live range that is tied to others.
    ServedLiveRangeIsUntied,
    /// The live ranges may fit if more registers are paid for.
    CoreMayPayMore,
    /// A core says nothing of locations that the colouring did not offer.
    WholePaletteWasOffered,
    /// A swap breaks a copy cycle.
    CycleCannotSwap,
    /// So does a write from outside the zone,
    CycleMayImport,
    /// or a second write.
    CycleMayWriteTwice,
    /// The escapes of an inheritance or a copy cycle are about one cell, and not its whole zone.
    BoundLiveRangeKeepsItsCell,
    /// An unlimited file has more slots than the colouring offered.
    CoreMayLackSlots,
    /// A temp excludes a use at its own instruction, where the use's live range has no terminal.
    TempMayAvoidUse,

    // No-goods.
    /// A gap that freezes less has more steps to choose from.
    NoGoodFreezesNoMore,
    /// Other copies at the start can make a gap cheaper.
    NoGoodMayStartElsewhere,
    /// So can a register that is paid for.
    NoGoodMayPayMore,
    /// A no-good only holds under a renaming that maps the steps onto themselves.
    RenamingKeepsSteps,

    // Overflow.
    /// A value is due in a file only if no form reads it elsewhere,
    DueValueHasNoOtherFile,
    /// its reader has to run,
    DueValueIsSureToBeRead,
    /// and it cannot be made again.
    DueValueIsNotRemade,
    /// One move may serve a parameter's read in this trip and in the next.
    NextTripReadsFirst,
    /// A move for the next trip may be on the back edge.
    BackEdgeMayBeColder,

    // Rotation.
    /// A parameter takes a write only if it has a location,
    RotatedParameterIsRead,
    /// and the back edge passes it another value,
    RotatedValueIsAnother,
    /// which the block does not define there,
    RotatedValueIsOld,
    /// and which cannot be made there for less than a move.
    RotatedValueIsNotRemade,
    /// One reload may serve the rotation and the overflow.
    RotationMayReload,

    // Tiers.
    /// More registers can make an allocation cheaper.
    TierIsNoWider,
    /// So can slots.
    TierHasNoMoreSlots,
    /// So can a frame in more blocks.
    TierHasNoLargerFrame,
    /// A frame that is set up more rarely makes the same saves cheaper.
    RarerFrameIsCheaper,
}

impl Condition {
    /// Whether a rule that needs this condition may go ahead.
    pub fn is_met(self, holds: bool) -> bool {
        holds || self.is_waived()
    }

    /// Whether a rule has to allow for this case.
    pub fn applies(self, is_the_case: bool) -> bool {
        is_the_case && !self.is_waived()
    }

    /// For a case that a rule always has to allow for.
    pub fn always_applies(self) -> bool {
        self.applies(true)
    }

    #[cfg(not(test))]
    fn is_waived(self) -> bool {
        false
    }

    #[cfg(test)]
    fn is_waived(self) -> bool {
        waiver::REACHED.with_borrow_mut(|reached| reached.insert(self));
        waiver::WAIVED.with_borrow(|waived| waived.contains(&self))
    }
}

#[cfg(test)]
pub mod waiver {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    use super::Condition;

    thread_local! {
        pub static WAIVED: RefCell<BTreeSet<Condition>> = const { RefCell::new(BTreeSet::new()) };
        /// The conditions that have made a difference to some rule.
        pub static REACHED: RefCell<BTreeSet<Condition>> = const { RefCell::new(BTreeSet::new()) };
    }
}
