// Describes a function before allocation. Asking what can be folded changes it, so this runs on a copy of the process.
#pragma once

#include "ordering.h"
#include "registers.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/MachineFrameInfo.h"

namespace optimal_alloc {

class Describer : Subject {
public:
  Describer(MachineFunction &MF, Phase Own, Coverage &Modelled, const MachineBlockFrequencyInfo &Frequencies)
      : Subject{MF}, Own(Own), Frequencies(Frequencies), Table(MF, Own, Modelled) {}

  // With `Aliases`, it also says what reordering needs.
  json::Value describe(StringRef Name, AAResults *Aliases) {
    json::Object Virtuals;
    for (Register Reg : virtualsOf(Own, *this))
      Virtuals[std::to_string(Reg.virtRegIndex())] = Table.use(Table.classOf(Reg));
    Table.useFixedRegisters();
    json::Array Groups = Table.useGroups(), Refuge = Table.useRefuge();
    HasRefuge = !Refuge.empty();
    std::vector<Part> Parts = partsOf(MF);
    for (auto [Position, Own] : enumerate(Parts))
      Positions.try_emplace(Own.Block, Position);
    for (MachineInstr *MI : instructionsOf(MF))
      Ids.try_emplace(MI, Ids.size());
    auto IsModelled = [&](Register Reg) { return isModelled(Reg); };
    // An order is applied to a whole machine block.
    if (Aliases && Parts.size() == MF.size())
      Order.emplace(MF, *Aliases, IsModelled);
    json::Array Blocks, Preserved;
    for (const Part &Own : Parts)
      Blocks.push_back(block(Own));
    for (auto [Mask, Position] : Masks)
      Preserved.push_back(Table.preservedBy(Mask));
    return json::Object{{"name", Name},
                        {"phase", nameOf(Own)},
                        {"processor", MF.getSubtarget().getCPU()},
                        {"has_wide_waves", Own == Phase::Gpu && MF.getSubtarget().checkFeatures("+wavefrontsize64")},
                        {"triple", MF.getSubtarget().getTargetTriple().str()},
                        {"features", features()},
                        {"has_variables", MF.getFunction().getSubprogram() != nullptr},
                        {"is_big_endian", IsBigEndian},
                        {"has_locals", HasLocals},
                        {"has_red_zone", hasRedZone()},
                        {"can_wrap", MF.getSubtarget().getFrameLowering()->enableShrinkWrapping(MF)},
                        {"groups", std::move(Groups)},
                        {"refuge", std::move(Refuge)},
                        {"obstacle", Obstacle},
                        {"model", Order ? Order->describeProcessor() : nullptr},
                        {"classes", Table.describeClasses()},
                        {"registers", Table.describeRegisters()},
                        {"masks", std::move(Preserved)},
                        {"virtuals", std::move(Virtuals)},
                        {"blocks", std::move(Blocks)}};
  }

private:
  using Class = RegisterTable::Class;
  Phase Own;
  const MachineBlockFrequencyInfo &Frequencies;
  RegisterTable Table;
  DenseMap<MachineBasicBlock *, unsigned> Positions;
  MapVector<const uint32_t *, unsigned> Masks;
  std::optional<std::string> Obstacle;
  DenseMap<MachineInstr *, unsigned> Ids;
  const Triple &System = MF.getSubtarget().getTargetTriple();
  // Before any slot is made to ask about folding.
  bool HasLocals = any_of(seq(0, MF.getFrameInfo().getObjectIndexEnd()), [&](int Index) { return !MF.getFrameInfo().isDeadObjectIndex(Index); });
  MCRegister Flags = flagsRegister();
  DenseSet<MachineInstr *> LeavingFlagsLive;
  bool IsBigEndian = MF.getDataLayout().isBigEndian(), HasRefuge = false;
  std::optional<Ordering> Order;

  bool isModelled(Register Reg) { return Reg.isVirtual() ? isAllocatedIn(Own, *this, Reg) : Table.isContested(Reg); }

  // What inserted code may overwrite unasked.
  MCRegister flagsRegister() {
    if (System.isX86())
      return registerNamed("EFLAGS");
    if (System.getArch() == Triple::avr)
      return registerNamed("R0");
    return System.isARM() || System.isThumb() ? registerNamed("CPSR") : MCRegister();
  }

  MCRegister registerNamed(StringRef Name) {
    return *find_if(seq(1u, TRI.getNumRegs()), [&](unsigned Reg) { return Name == TRI.getName(Reg); });
  }

  // A target complains of a feature that it does not know.
  json::Array features() {
    json::Array Present;
    for (const SubtargetFeatureKV &Known : MF.getSubtarget().getAllProcessorFeatures())
      if (is_contained({"c", "zca", "thumb-mode", "thumb2", "v6"}, StringRef(Known.Key)) && MF.getSubtarget().hasFeature(Known.Value))
        Present.push_back(Known.Key);
    return Present;
  }

  bool hasRedZone() {
    bool IsLeaf = none_of(instructionsOf(MF), [](MachineInstr *MI) { return MI->isCall() && !MI->isReturn(); });
    return IsLeaf && System.getArch() == Triple::x86_64 && !System.isOSWindows() && !MF.getFunction().hasFnAttribute(Attribute::NoRedZone);
  }

  void findLiveFlags(MachineBasicBlock &Block) {
    bool IsLive = any_of(Block.successors(), [&](MachineBasicBlock *Next) { return Next->isLiveIn(Flags); });
    for (MachineInstr &MI : reverse(Block)) {
      if (MI.isDebugOrPseudoInstr())
        continue;
      if (IsLive)
        LeavingFlagsLive.insert(&MI);
      IsLive = MI.readsRegister(Flags, &TRI) || (IsLive && !MI.modifiesRegister(Flags, &TRI));
    }
  }

  json::Value block(const Part &Own) {
    MachineBasicBlock &Block = *Own.Block;
    json::Array LiveIns, Code, Edges;
    if (Flags)
      findLiveFlags(Block);
    for (auto LiveIn : Block.liveins())
      if (!Own.IsRest && Table.isContested(LiveIn.PhysReg))
        LiveIns.push_back(physical(LiveIn.PhysReg));
    for (MachineInstr &MI : Own.code()) {
      if (MI.isDebugOrPseudoInstr())
        continue;
      json::Object Described = instruction(MI);
      if (&MI == Own.Invoke)
        Described["unwinding"] = "leaves";
      else if (Block.isEHPad() && !Own.IsRest && Code.empty())
        land(Described, std::exchange(LiveIns, {}));
      Code.push_back(std::move(Described));
    }
    double Frequency = Frequencies.getBlockFreqRelativeToEntryBlock(&Block), Returning = Frequency;
    for (MachineBasicBlock *Next : Block.successors()) {
      BranchProbability Share = Frequencies.getMBPI()->getEdgeProbability(&Block, Next);
      double Taken = Frequency * Share.getNumerator() / Share.getDenominator();
      Returning -= Next->isEHPad() ? Taken : 0;
      if (Next->isEHPad() == Own.mayUnwind())
        Edges.push_back(json::Object{{"to", Positions[Next]}, {"freq", Taken}, {"can_split", Block.canSplitCriticalEdge(Next)}});
    }
    if (Own.mayUnwind())
      Edges.push_back(json::Object{{"to", Positions[&Block] + 1}, {"freq", Returning}, {"can_split", false}});
    return json::Object{{"freq", Own.IsRest ? Returning : Frequency},
                        {"is_rest", Own.IsRest},
                        {"live_ins", std::move(LiveIns)},
                        {"code", std::move(Code)},
                        {"edges", std::move(Edges)}};
  }

  // A landing pad's label stands for the unwinder. That writes the exception, and keeps only what any call would,
  // whatever the convention of the call that threw.
  void land(json::Object &Label, json::Array Exception) {
    for (auto [Position, Operand] : enumerate(Exception)) {
      (*Operand.getAsObject())["position"] = Position;
      (*Operand.getAsObject())["is_def"] = true;
    }
    Label["unwinding"] = "lands";
    Label["operands"] = std::move(Exception);
    Label["mask"] = Masks.try_emplace(TRI.getCallPreservedMask(MF, CallingConv::C), Masks.size()).first->second;
  }

  json::Object instruction(MachineInstr &MI) {
    json::Object Result{{"id", Ids[&MI]}, {"opcode", TII.getName(MI.getOpcode())}, {"is_terminator", MI.isTerminator()}, {"source", sourceOf(MI)}};
    json::Array Operands;
    json::Object Immediates;
    bool NeedsFrame = MI.isCall() && !MI.isReturn();
    for (MachineOperand &MO : MI.operands()) {
      if (MO.isImm())
        Immediates[std::to_string(MO.getOperandNo())] = MO.getImm();
      if (MO.isFI()) {
        Result["frame_index"] = MO.getOperandNo();
        NeedsFrame = true;
      }
      if (MO.isRegMask())
        Result["mask"] = Masks.try_emplace(MO.getRegMask(), Masks.size()).first->second;
      else if (MO.isReg() && MO.getReg() && isModelled(MO.getReg()))
        Operands.push_back(operand(MI, MO));
    }
    Result["operands"] = std::move(Operands);
    Result["immediates"] = std::move(Immediates);
    Result["needs_frame"] = NeedsFrame;
    if (Order)
      Result["scheduling"] = Order->describe(MI);
    if (Flags)
      Result["flags"] = json::Object{{"reads", MI.readsRegister(Flags, &TRI)},
                                     {"writes", MI.modifiesRegister(Flags, &TRI)},
                                     {"are_live", LeavingFlagsLive.contains(&MI)}};
    Result["writes_mask"] = Own == Phase::Gpu && writesMask(MI);
    bool CopiesConstant = MI.isCopy() && MI.getOperand(1).getReg().isPhysical() && MRI.isConstantPhysReg(MI.getOperand(1).getReg());
    if (MI.isImplicitDef())
      Result["kind"] = "undefined";
    else if (CopiesConstant || isConstant(MI))
      Result["kind"] = MI.mayLoad() ? "constant_load" : "constant";
    else if (MI.isCopyLike())
      Result["kind"] = "copy";
    if (Own != Phase::Gpu && !MI.isImplicitDef() && !MI.isSubregToReg() && !MI.isInlineAsm()) {
      // A folded operand may be narrower than what is in its slot, whose first bytes are then the wrong ones.
      Result["folds"] = IsBigEndian ? json::Array() : folds(MI);
      Result["commutes"] = Own == Phase::Last ? commutes(MI) : nullptr;
    }
    return Result;
  }

  bool isConstant(MachineInstr &MI) {
    bool ReadsVirtual = any_of(MI.all_uses(), [](MachineOperand &MO) { return MO.getReg().isVirtual() && MO.readsReg(); });
    // A label can be in one place only.
    if (MI.isCopyLike() || ReadsVirtual || MI.getPreInstrSymbol() || MI.getPostInstrSymbol())
      return false;
    // LLVM never runs this again, since it sets the flags.
    bool IsThumbConstant = TII.getName(MI.getOpcode()) == "tMOVi8" && !LeavingFlagsLive.contains(&MI) && !MI.readsRegister(Flags, &TRI);
    return isVirtual(MI, 0) && MI.getOperand(0).isDef() && (IsThumbConstant || TII.isTriviallyReMaterializable(MI));
  }

  // A copy's implicit def of the mask only keeps the scheduler from moving it.
  bool writesMask(MachineInstr &MI) {
    return any_of(MI.all_defs(), [&](MachineOperand &MO) {
      return MO.getReg().isPhysical() && StringRef(TRI.getName(MO.getReg())).starts_with("EXEC") && !(MI.isCopy() && MO.isImplicit());
    });
  }

  static bool isVirtual(MachineInstr &MI, unsigned Position) {
    return Position < MI.getNumOperands() && MI.getOperand(Position).isReg() && MI.getOperand(Position).getReg().isVirtual();
  }

  json::Object physical(MCRegister Reg) {
    Class RC = Table.familyOf(Reg);
    if (!RC)
      Obstacle = "a register outside every class";
    return json::Object{{"physical", Table.use(Reg)}, {"class", RC ? Table.use(RC) : 0}};
  }

  json::Value operand(MachineInstr &MI, MachineOperand &MO) {
    unsigned Position = MO.getOperandNo();
    json::Object Result = MO.getReg().isVirtual() ? view(MI, MO) : physical(MO.getReg());
    Result["position"] = Position;
    Result["is_def"] = MO.isDef();
    Result["is_undef"] = MO.isUndef() || (MI.isSubregToReg() && MO.isDef() && !MO.getSubReg());
    Result["is_early"] = MO.isEarlyClobber();
    if (MO.isTied())
      Result["tied"] = MI.findTiedOperandIdx(Position);
    return Result;
  }

  // The operand as `part` of a register of `class`, which holds the virtual register from `lane` on.
  // Only this instruction limits the class: what the coalescer merged does not.
  json::Object view(MachineInstr &MI, MachineOperand &MO) {
    Class Whole = Table.classOf(MO.getReg()), Seen = Whole;
    unsigned Part = MO.getSubReg(), FirstLane = 0;
    if (MI.isSubregToReg() && MO.isDef())
      Part = TRI.composeSubRegIndices(Part, MI.getOperand(3).getImm());
    if (const auto &Lanes = Table.lanes(Whole); Part && !Lanes.empty()) {
      LaneBitmask Touched = TRI.getSubRegIndexLaneMask(Part);
      while ((TRI.getSubRegIndexLaneMask(Lanes[FirstLane]) & Touched).none())
        ++FirstLane;
      MCRegister Lane = TRI.getSubReg(Table.sample(Whole), Lanes[FirstLane]), Named = TRI.getSubReg(Table.sample(Whole), Part);
      bool IsWithinLane = TRI.isSubRegisterEq(Lane, Named);
      Seen = Table.partClass(Whole, IsWithinLane ? Lanes[FirstLane] : Part);
      Part = IsWithinLane && Lane != Named ? TRI.getSubRegIndex(Lane, Named) : 0;
    }
    if (!Seen) {
      Obstacle = "an operand that cuts across the lanes of a tuple";
      return {};
    }
    Class Allowed = MI.getRegClassConstraint(MO.getOperandNo(), &TII, &TRI);
    Class Widest = Table.family(Seen);
    if (Allowed)
      Widest = Part ? TRI.getMatchingSuperRegClass(Widest, Allowed, Part) : TRI.getCommonSubClass(Widest, Allowed);
    else if (!(MI.isCopyLike() || MI.isImplicitDef()) || namesHighByte(MI))
      Widest = Seen;
    if (Widest && Part)
      Widest = TRI.getSubClassWithSubReg(Widest, Part);
    if (Widest && Table.isLike(Widest, Seen))
      Seen = Widest;
    json::Object Result{{"virtual", MO.getReg().virtRegIndex()}, {"lane", FirstLane}, {"class", Table.use(Seen)}, {"part", Part}};
    if (Class Other = Part || !HasRefuge ? nullptr : Table.accumulatorsFor(Seen, Allowed))
      Result["other_class"] = Table.use(Other);
    return Result;
  }

  // x86-64 cannot copy AH and its like to or from every register, and only the copy's classes say so.
  bool namesHighByte(MachineInstr &MI) {
    return any_of(MI.operands(), [&](MachineOperand &MO) {
      if (MO.isReg() && MO.getReg().isPhysical())
        return is_contained({"AH", "BH", "CH", "DH"}, StringRef(TRI.getName(MO.getReg())));
      return MO.isReg() && MO.getSubReg() && StringRef(TRI.getSubRegIndexName(MO.getSubReg())) == "sub_8bit_hi";
    });
  }

  // Runs `Question` on a twin of the instruction.
  template <typename Ask> bool askTwin(MachineInstr &MI, Ask Question) {
    MachineInstr *Twin = MF.CloneMachineInstr(&MI);
    MI.getParent()->insert(MI, Twin);
    bool Answer = Question(*Twin);
    Twin->eraseFromParent();
    return Answer;
  }

  template <typename Memory> bool canFold(MachineInstr &MI, const std::vector<unsigned> &Set, Memory &&From) {
    return askTwin(MI, [&](MachineInstr &Twin) {
      MachineInstr *Folded = TII.foldMemoryOperand(Twin, withoutTiedUses(Twin, Set), From);
      if (Folded)
        Folded->eraseFromParent();
      return Folded != nullptr;
    });
  }

  // The sets of operands that may be one place in memory: single ones, tied pairs, and all reads of one register.
  // That is a stack slot, or else wherever the register's only def loads it from.
  json::Array folds(MachineInstr &MI) {
    std::set<std::vector<unsigned>> Candidates;
    for (MachineOperand &MO : MI.explicit_operands()) {
      unsigned Position = MO.getOperandNo();
      if (!isVirtual(MI, Position) || !isAllocatedIn(Own, *this, MO.getReg()) || (MO.isUse() && (MO.isTied() || MO.isUndef())))
        continue;
      Candidates.insert(MO.isTied() ? std::vector{Position, MI.findTiedOperandIdx(Position)} : std::vector{Position});
      if (unsigned Next = Position + 1; MO.isUse() && isVirtual(MI, Next) && MI.getOperand(Next).isIdenticalTo(MO))
        Candidates.insert({Position, Next});
    }
    json::Array Found;
    for (const auto &Set : Candidates) {
      Register Reg = MI.getOperand(Set[0]).getReg();
      int Slot = makeSlot(MF, *MRI.getRegClass(Reg));
      if (canFold(MI, Set, Slot))
        Found.push_back(json::Object{{"positions", Set}});
      MF.getFrameInfo().RemoveStackObject(Slot);
      MachineInstr *Def = MI.getOperand(Set[0]).isUse() ? MRI.getUniqueVRegDef(Reg) : nullptr;
      if (Def && Def->canFoldAsLoad() && TII.isTriviallyReMaterializable(*Def) && canFold(MI, Set, *Def))
        Found.push_back(json::Object{{"positions", Set}, {"constant", Ids[Def]}});
    }
    return Found;
  }

  // A tied use, and the operand that may change places with it.
  json::Value commutes(MachineInstr &MI) {
    unsigned Tied, Other = TargetInstrInfo::CommuteAnyOperandIndex;
    if (!MI.isCommutable() || !isVirtual(MI, 0) || !MI.isRegTiedToUseOperand(0, &Tied) ||
        !TII.findCommutedOpIndices(MI, Tied, Other) || !isVirtual(MI, Other))
      return nullptr;
    // Some targets commute by turning to an instruction with other operands.
    bool KeepsShape = askTwin(MI, [&](MachineInstr &Twin) {
      return TII.commuteInstruction(Twin, false, Tied, Other) == &Twin && Twin.getNumOperands() == MI.getNumOperands() &&
             Twin.getOperand(Tied).isTied() && Twin.getOperand(Tied).getReg() == MI.getOperand(Other).getReg() &&
             all_of(std::array{0u, Tied, Other}, [&](unsigned Position) {
               return Twin.getRegClassConstraint(Position, &TII, &TRI) == MI.getRegClassConstraint(Position, &TII, &TRI);
             });
    });
    return KeepsShape ? json::Value(json::Array{Tied, Other}) : nullptr;
  }
};
} // namespace optimal_alloc
