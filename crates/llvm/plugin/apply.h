// Rewrites a function to physical registers, step by step as it is told. Nothing is left for LLVM's rewriter.
#pragma once

#include "exchange.h"
#include "parts.h"
#include "phase.h"
#include "variables.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/LivePhysRegs.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include <map>

namespace optimal_alloc {

class Editor : Subject {
public:
  Editor(MachineFunction &MF, Phase Own, LiveIntervals &Intervals, Pass &Owner)
      : Subject{MF}, Own(Own), Intervals(Intervals), Owner(Owner), Originals(instructionsOf(MF)) {}

  void apply(const json::Object &Edits) {
    for (MachineInstr *MI : Originals) {
      Patterns.push_back(MI->isCall() ? nullptr : MF.CloneMachineInstr(MI));
      Indices.push_back(Intervals.getInstructionIndex(*MI).getRegSlot());
    }
    std::vector<Part> Parts = partsOf(MF);
    for (const Part &Own : Parts)
      if (Own.mayUnwind())
        Returns[Own.Block] = Intervals.getInstructionIndex(*Own.Invoke).getRegSlot();
    for (unsigned Index = 0; Index < MRI.getNumVirtRegs(); ++Index)
      if (Register Reg = Register::index2VirtReg(Index); Intervals.hasInterval(Reg))
        Intervals.removeInterval(Reg);
    for (auto Unit : seq(0u, TRI.getNumRegUnits()))
      Intervals.removeRegUnit(static_cast<MCRegUnit>(Unit));
    for (const json::Value &Id : list(Edits, "removed"))
      erase(*Originals[number(Id)]);
    for (const json::Value &Order : list(Edits, "orders"))
      reorder(*Order.getAsArray());

    // The frame has its objects in the order in which they are made.
    while (Places.size() < number(Edits, "places"))
      Places.push_back(MF.getFrameInfo().CreateSpillStackObject(1, Align(1)));

    std::vector<MachineBasicBlock *> Blocks;
    for (const Part &Own : Parts)
      Blocks.push_back(Own.Block);
    for (auto [Block, Steps] : zip(Blocks, list(Edits, "blocks")))
      run(*Block, *Steps.getAsArray(), Block->end());
    std::vector<std::pair<MachineBasicBlock *, const json::Object *>> NewBlocks;
    // Splitting an edge may replace branches, so it comes after they have their registers.
    for (const json::Value &Entry : list(Edits, "edges")) {
      const json::Object &Edge = *Entry.getAsObject();
      MachineBasicBlock *Host = Blocks[number(Edge, "to")];
      if (Host->pred_size() > 1 && !(Host = Blocks[number(Edge, "from")]->SplitCriticalEdge(Host, Owner)))
        fail("an edge could not be split");
      run(*Host, list(Edge, "steps"), Host->SkipPHIsLabelsAndDebug(Host->begin()));
      if (Host != Blocks[number(Edge, "to")])
        NewBlocks.emplace_back(Host, &Edge);
      else if (const json::Array &Steps = list(Edge, "steps"); !Steps.empty())
        EdgeEnds[Host] = InsertedIndices[Steps.back().getAsObject()];
    }
    // Only now do the blocks have their ends.
    for (auto [Block, Edge] : NewBlocks)
      trackVariables({Block}, list(*Edge, "steps"), list(*Edge, "variables"));
    for (auto [Own, Steps, Changes] : zip(Parts, list(Edits, "blocks"), list(Edits, "variables")))
      trackVariables(Own, *Steps.getAsArray(), *Changes.getAsArray());
    Variables.apply(MRI, Intervals, assignmentOf(Owner.getAnalysis<AssignmentPass>()), variablesOf(Owner.getAnalysis<DebugVariablesPass>()));
    for (MachineInstr *Pattern : Patterns)
      if (Pattern)
        MF.deleteMachineInstr(Pattern);
    for (auto [Name, Place] : enumerate(Places))
      if (!Slots.count(Name))
        MF.getFrameInfo().RemoveStackObject(Place);
    // Not every version updates it when an edge is split.
    recalculate(Owner.getAnalysis<MachineDominatorTreeWrapperPass>().getDomTree(), MF);
    if (spillsToLanes())
      forbidRenamingVectors();
    recomputeLiveness();
    if (anchorCopies())
      recomputeLiveness();
    if (Own != Phase::Last)
      Intervals.reanalyze(MF);
  }

private:
  using Position = MachineBasicBlock::iterator;
  Phase Own;
  LiveIntervals &Intervals;
  Pass &Owner;
  // The patterns are untouched twins of the originals, to rematerialise from.
  std::vector<MachineInstr *> Originals, Patterns;
  // The frame index of each place in the frame, and of those that are used.
  std::vector<int> Places;
  std::map<unsigned, int> Slots;
  // Where each original ends, even one that is erased, and each inserted step.
  std::vector<SlotIndex> Indices;
  DenseMap<const json::Object *, SlotIndex> InsertedIndices;
  // Of the blocks that start with the code of their one edge.
  DenseMap<MachineBasicBlock *, SlotIndex> EdgeEnds;
  // Where the rest of a block begins, after its call that may unwind.
  DenseMap<MachineBasicBlock *, SlotIndex> Returns;
  VariableTracker Variables;

  [[noreturn]] void fail(StringRef Reason) { report_fatal_error(Reason, false); }

  void erase(MachineInstr &MI) {
    Intervals.RemoveMachineInstrFromMaps(MI);
    MI.eraseFromParent();
  }

  // `Ids` has all that is left of one block.
  void reorder(const json::Array &Ids) {
    MachineBasicBlock &Block = *Originals[number(Ids.front())]->getParent();
    Position Next = Block.begin();
    for (const json::Value &Id : Ids) {
      MachineInstr &MI = *Originals[number(Id)];
      // Rematerialisation asks these whether the flags are live.
      MI.clearKillInfo();
      Next = skipDebugInstructionsForward(Next, Block.end());
      if (&*Next == &MI) {
        ++Next;
        continue;
      }
      Intervals.RemoveMachineInstrFromMaps(MI);
      Block.splice(Next, &Block, MI);
      Intervals.InsertMachineInstrInMaps(MI);
    }
  }

  // A change comes after an original, after an inserted step, or else at the block's start.
  void trackVariables(const Part &Own, const json::Array &Steps, const json::Array &Changes) {
    MachineBasicBlock &Block = *Own.Block;
    SlotIndex Start = Own.IsRest ? Returns[&Block] : EdgeEnds.count(&Block) ? EdgeEnds[&Block] : Intervals.getMBBStartIdx(&Block);
    for (const json::Value &Entry : Changes) {
      const json::Object &Change = *Entry.getAsObject();
      SlotIndex At = Start;
      if (auto Id = Change.getInteger("id"))
        At = Indices[*Id];
      else if (auto Step = Change.getInteger("step"))
        At = InsertedIndices[Steps[*Step].getAsObject()];
      std::optional<VariableTracker::Place> To;
      if (auto Reg = Change.getInteger("register"))
        To = {*Reg, 0};
      else if (auto Slot = Change.getInteger("slot"); Slot && Slots.count(*Slot))
        To = {0, Slots[*Slot]};
      Variables.move(number(Change, "virtual"), To, At);
    }
    Variables.endBlock(Own.mayUnwind() ? Returns[&Block] : Intervals.getMBBEndIdx(&Block));
  }

  // Inserted code goes right before the next original instruction of the steps, or else to `Last` but before any branch.
  void run(MachineBasicBlock &Block, const json::Array &Steps, Position Last) {
    std::vector<const json::Object *> Waiting;
    auto InsertAt = [&](Position At) {
      for (const json::Object *Step : Waiting)
        insert(Block, At, *Step);
      Waiting.clear();
    };
    for (const json::Value &Entry : Steps) {
      const json::Object &Step = *Entry.getAsObject();
      if (Step.getString("verb") != "run") {
        Waiting.push_back(&Step);
        continue;
      }
      MachineInstr &MI = *Originals[number(Step, "id")];
      InsertAt(MI.isTerminator() ? Block.getFirstTerminator() : Position(MI));
      assign(MI, Step);
    }
    InsertAt(Last == Block.end() ? Block.getFirstTerminator() : Last);
  }

  void insert(MachineBasicBlock &Block, Position At, const json::Object &Step) {
    StringRef Verb = *Step.getString("verb");
    MachineInstrSpan Span(At, &Block);
    if (Verb == "remat") {
      MachineInstr &Pattern = *Patterns[number(Step, "id")];
      // To spare the flags, a target may turn to another instruction, which need not fold as the pattern does.
      if (Step.getObject("fold") || Step.getBoolean("clobbers_flags") == true)
        Block.insert(At, MF.CloneMachineInstr(&Pattern));
      else
        TII.reMaterialize(Block, At, Pattern.getOperand(0).getReg(), 0, Pattern WITH_REGISTER_INFO(TRI));
    } else if (Verb == "copy") {
      unsigned To = number(Step, "to"), From = number(Step, "from");
      BuildMI(Block, At, DebugLoc(), TII.get(copyOpcode(TRI.getName(To), TRI.getName(From))), To).addReg(From);
    } else {
      const TargetRegisterClass *RC = TRI.getRegClass(number(Step, "class"));
      int Slot = slot(number(Step, "slot"), *RC);
      if (Verb == "spill")
        TII.storeRegToStackSlot(Block, At, number(Step, "register"), false, Slot, RC WITH_REGISTER_INFO(&TRI), Register());
      else
        TII.loadRegFromStackSlot(Block, At, number(Step, "register"), Slot, RC WITH_REGISTER_INFO(&TRI), Register());
    }
    // A target without assertions may answer a register that it cannot spill with no code at all.
    if (Span.begin() == At)
      fail("the target has no such " + Verb.str());
    Intervals.InsertMachineInstrRangeInMaps(Span.begin(), At);
    InsertedIndices[&Step] = Intervals.getInstructionIndex(*std::prev(At)).getRegSlot();
    if (Verb == "remat")
      return assign(*std::prev(At), Step);
    for (MachineInstr &MI : make_range(Span.begin(), At))
      for (MachineOperand &MO : MI.explicit_operands())
        if (MO.isReg() && MO.getReg().isPhysical() && !MRI.isReserved(MO.getReg()))
          MO.setIsRenamable();
  }

  // No COPY takes one of x86's masks to a vector, or back.
  unsigned copyOpcode(StringRef To, StringRef From) {
    bool Parks = From.starts_with("K");
    StringRef Mask = Parks ? From : To, Vector = Parks ? To : From;
    if (!Mask.starts_with("K") || Vector.substr(1, 2) != "MM")
      return TargetOpcode::COPY;
    std::string Stem = std::string(Parks ? "VPMOVM2BZ" : "VPMOVB2MZ") + (Vector[0] == 'X' ? "128" : Vector[0] == 'Y' ? "256" : "");
    // The last two letters differ between versions.
    return *find_if(seq(0u, TII.getNumOpcodes()), [&](unsigned Opcode) { return TII.getName(Opcode).drop_back(2) == Stem; });
  }

  // A slot grows to suit every class that is kept in it.
  int slot(unsigned Name, const TargetRegisterClass &RC) {
    MachineFrameInfo &Frame = MF.getFrameInfo();
    int Slot = Slots[Name] = Places[Name];
    Frame.setObjectSize(Slot, std::max<int64_t>(Frame.getObjectSize(Slot), TRI.getSpillSize(RC)));
    Frame.setObjectAlignment(Slot, std::max(Frame.getObjectAlign(Slot), slotAlignment(MF, RC)));
    return Slot;
  }

  void assign(MachineInstr &Original, const json::Object &Step) {
    MachineInstr *MI = &Original;
    if (const json::Array *Pair = Step.getArray("commute"))
      if (TII.commuteInstruction(*MI, false, number((*Pair)[0]), number((*Pair)[1])) != MI)
        fail("an instruction could not be commuted");
    for (const json::Value &Entry : list(Step, "operands")) {
      const json::Object &Operand = *Entry.getAsObject();
      MachineOperand &MO = MI->getOperand(number(Operand, "position"));
      if (MO.getReg().isVirtual()) {
        MO.setReg(number(Operand, "register"));
        MO.setSubReg(0);
        MO.setIsRenamable();
      }
      MO.setIsUndef(*Operand.getBoolean("is_undef"));
      if (MO.isUse())
        MO.setIsKill(false);
    }
    // Its def now names the part that is written.
    if (MI->isSubregToReg()) {
      MI->removeOperand(3);
      MI->removeOperand(1);
      MI->setDesc(TII.get(TargetOpcode::COPY));
    }
    if (const json::Object *Fold = Step.getObject("fold"))
      MI = fold(*MI, *Fold);
    for (const json::Value &Reg : list(Step, "also_reads"))
      MI->addOperand(MachineOperand::CreateReg(number(Reg), false, true));
    for (const json::Value &Reg : list(Step, "also_writes"))
      MI->addRegisterDefined(number(Reg), &TRI);
  }

  MachineInstr *fold(MachineInstr &MI, const json::Object &Fold) {
    std::vector<unsigned> Positions;
    for (const json::Value &Entry : list(Fold, "positions"))
      Positions.push_back(number(Entry));
    Positions = withoutTiedUses(MI, Positions);
    MachineInstr *Folded = Fold.getInteger("constant") ? foldConstant(MI, Positions, number(Fold, "constant"))
                                                       : foldSlot(MI, Positions, number(Fold, "slot"));
    if (!Folded)
      fail("memory could not be folded into " + TII.getName(MI.getOpcode()).str());
    Intervals.ReplaceMachineInstrInMaps(MI, *Folded);
    if (MI.isCall())
      moveCallInfo(MI, *Folded);
    // Variables may refer to the instruction's result.
    if (unsigned Number = MI.peekDebugInstrNum(); Number && Positions[0] == 0 && MI.getOperand(0).isDef())
      MF.makeDebugValueSubstitution({Number, 0}, {Folded->getDebugInstrNum(), MachineFunction::DebugOperandMemNumber});
    else if (Number)
      MF.substituteDebugValuesForInst(MI, *Folded, Positions[0]);
    MI.eraseFromParent();
    return Folded;
  }

  MachineInstr *foldConstant(MachineInstr &MI, ArrayRef<unsigned> Positions, unsigned Id) {
    MachineInstr &Load = *MI.getParent()->insert(MI, MF.CloneMachineInstr(Patterns[Id]));
    MachineInstr *Folded = TII.foldMemoryOperand(MI, Positions, Load);
    Load.eraseFromParent();
    return Folded;
  }

  MachineInstr *foldSlot(MachineInstr &MI, ArrayRef<unsigned> Positions, unsigned Name) {
    const TargetRegisterClass &RC = *MRI.getRegClass(MI.getOperand(Positions[0]).getReg());
    int Slot = slot(Name, RC);
    // A target folds a store only into a slot of just the register's size.
    int64_t Size = MF.getFrameInfo().getObjectSize(Slot);
    MF.getFrameInfo().setObjectSize(Slot, TRI.getSpillSize(RC));
    MachineInstr *Folded = TII.foldMemoryOperand(MI, Positions, Slot);
    MF.getFrameInfo().setObjectSize(Slot, Size);
    return Folded;
  }

  bool spillsToLanes() {
    return any_of(Slots, [&](auto Slot) { return MF.getFrameInfo().getStackID(Slot.second) == TargetStackID::SGPRSpill; });
  }

  // While LLVM 22 picks the vector registers that hold spilled scalars, it reserves all others, and a reserved register
  // must not be renamable.
  void forbidRenamingVectors() {
    for (MachineInstr *MI : instructionsOf(MF))
      for (MachineOperand &MO : MI->operands())
        if (MO.isReg() && MO.getReg().isPhysical() && fileOf(TRI, MO.getReg()) != 'S')
          MO.setIsRenamable(false);
  }

  // Passes that split an instruction expect only the first read of a register to kill it.
  void killOnce(MachineInstr &MI) {
    SmallVector<Register> Killed;
    for (MachineOperand &MO : MI.all_uses())
      if (is_contained(Killed, MO.getReg()))
        MO.setIsKill(false);
      else if (MO.isKill())
        Killed.push_back(MO.getReg());
  }

  // A later phase needs a def for every register that is read, and a tuple may be read with lanes that have none.
  void declareUndefinedLanes() {
    LivePhysRegs Live;
    computeLiveIns(Live, MF.front());
    for (MCPhysReg Reg : Live)
      if (MRI.isAllocatable(Reg) && none_of(MF.front().liveins(), [&](auto Known) { return TRI.regsOverlap(Known.PhysReg, Reg); }))
        MF.front().addLiveIn(Reg);
  }

  // To LLVM, a copy after a call that may unwind seems to be for the landing pad if that needs its register, and it
  // might sink the copy there. A read at the block's end keeps it. Returns whether there was any.
  bool anchorCopies() {
    bool HasAny = false;
    for (const Part &Own : partsOf(MF)) {
      if (!Own.IsRest)
        continue;
      MachineBasicBlock &Block = *Own.Block, &Pad = **find_if(Block.successors(), isPad);
      SmallSetVector<Register, 4> Written;
      for (MachineInstr &MI : Own.code())
        for (auto LiveIn : Pad.liveins())
          if (MI.isCopy() && !MI.isIdentityCopy() && TRI.regsOverlap(LiveIn.PhysReg, MI.getOperand(0).getReg()))
            Written.insert(MI.getOperand(0).getReg());
      if (Written.empty())
        continue;
      MachineInstrBuilder Anchor = BuildMI(Block, Block.getFirstTerminator(), DebugLoc(), TII.get(TargetOpcode::KILL));
      for (Register Reg : Written)
        Anchor.addReg(Reg, RegState::Implicit);
      Intervals.InsertMachineInstrInMaps(*Anchor);
      HasAny = true;
    }
    return HasAny;
  }

  void recomputeLiveness() {
    std::vector<MachineBasicBlock *> Blocks;
    for (MachineBasicBlock &Block : reverse(drop_begin(MF))) {
      Block.clearLiveIns();
      Blocks.push_back(&Block);
    }
    fullyRecomputeLiveIns(Blocks);
    if (Own != Phase::Last)
      declareUndefinedLanes();
    // LLVM's function for the flags cannot skip the registers that are still virtual.
    if (Own == Phase::Vectors)
      return;
    for (MachineBasicBlock &Block : MF) {
      recomputeLivenessFlags(Block);
      for (MachineInstr &MI : Block)
        killOnce(MI);
    }
  }
};
} // namespace optimal_alloc
