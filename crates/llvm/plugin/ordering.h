// What LLVM's scheduler knows of a function: which instructions keep their order, and how long each takes.
#pragma once

#include "subject.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/CodeGen/ScheduleDAGInstrs.h"
#include "llvm/Support/JSON.h"
#include <set>

namespace optimal_alloc {

class Ordering : ScheduleDAGInstrs {
public:
  // The dependences that a modelled register makes are left out, since its values are renamed.
  Ordering(MachineFunction &MF, AAResults &Aliases, function_ref<bool(Register)> IsModelled)
      : ScheduleDAGInstrs(MF, nullptr), Aliases(Aliases), IsModelled(IsModelled) {
    for (MachineInstr *MI : instructionsOf(MF))
      Ids.try_emplace(MI, Ids.size());
    for (auto Component = scc_begin(&MF); !Component.isAtEnd(); ++Component)
      if (Component.hasCycle())
        Cyclic.insert(Component->begin(), Component->end());
    for (MachineBasicBlock &Block : MF)
      addBlock(Block);
  }

  json::Value describe(MachineInstr &MI) {
    json::Array Resources;
    if (const MCSchedClassDesc *Class = SchedModel.hasInstrSchedModel() ? SchedModel.resolveSchedClass(&MI) : nullptr; Class && Class->isValid())
      for (const MCWriteProcResEntry &Own : make_range(SchedModel.getWriteProcResBegin(Class), SchedModel.getWriteProcResEnd(Class)))
        Resources.push_back(json::Array{Own.ProcResourceIdx, Own.ReleaseAtCycle});
    return json::Object{{"is_boundary", Boundaries.contains(&MI)},
                        {"after", json::Array(Earlier[&MI])},
                        {"latency", SchedModel.computeInstrLatency(&MI)},
                        {"micro_ops", SchedModel.getNumMicroOps(&MI)},
                        {"resources", std::move(Resources)}};
  }

  json::Value describeProcessor() {
    json::Array Units;
    for (unsigned Kind = 0; Kind < SchedModel.getNumProcResourceKinds(); ++Kind)
      Units.push_back(SchedModel.getProcResource(Kind)->NumUnits);
    return json::Object{{"issue_width", SchedModel.getIssueWidth()},
                        {"window", SchedModel.getMicroOpBufferSize()},
                        {"load_latency", SchedModel.getMCSchedModel()->LoadLatency},
                        {"units", std::move(Units)}};
  }

private:
  struct Access {
    MachineInstr *MI;
    // Each modelled register, and how often the region has written it before.
    SmallVector<std::pair<Register, unsigned>> Reads;

    // A physical register may be written under another name.
    bool readsChangedRegister(const Access &Later) const {
      for (auto [Reg, Version] : Reads)
        for (auto [Other, OtherVersion] : Later.Reads)
          if (Reg == Other && (Reg.isPhysical() || Version != OtherVersion))
            return true;
      return false;
    }
  };

  // A graph grows with the square of its region.
  static constexpr unsigned LongestRegion = 8192, MostAccesses = 1024;
  AAResults &Aliases;
  function_ref<bool(Register)> IsModelled;
  DenseMap<MachineInstr *, unsigned> Ids;
  DenseSet<MachineInstr *> Boundaries;
  DenseSet<MachineBasicBlock *> Cyclic;
  DenseMap<MachineInstr *, std::set<unsigned>> Earlier;

  void schedule() override {}

  bool isBoundary(MachineInstr &MI) {
    const Triple &System = MF.getSubtarget().getTargetTriple();
    // AVR's instructions use `r0` and the status register without saying so. Nor does Thumb's assembly often own up to
    // setting the flags.
    if (System.getArch() == Triple::avr || (System.isThumb() && MI.isInlineAsm()))
      return true;
    return MI.isCall() || MI.isTerminator() || TII->isSchedulingBoundary(MI, MI.getParent(), MF);
  }

  void addBlock(MachineBasicBlock &Block) {
    startBlock(&Block);
    MachineBasicBlock::iterator Start = Block.begin();
    unsigned Count = 0, Accesses = 0;
    for (MachineInstr &MI : Block) {
      if (MI.isDebugOrPseudoInstr())
        continue;
      if (Count < LongestRegion && Accesses < MostAccesses && !isBoundary(MI)) {
        ++Count;
        Accesses += MI.mayLoadOrStore();
        continue;
      }
      Boundaries.insert(&MI);
      Accesses = 0;
      addRegion(Block, Start, MI, std::exchange(Count, 0));
      Start = std::next(MachineBasicBlock::iterator(MI));
    }
    addRegion(Block, Start, Block.end(), Count);
    finishBlock();
  }

  void addRegion(MachineBasicBlock &Block, MachineBasicBlock::iterator Start, MachineBasicBlock::iterator End, unsigned Count) {
    if (Count < 2)
      return;
    enterRegion(&Block, Start, End, Count);
    buildSchedGraph(&Aliases);
    for (SUnit &Unit : SUnits)
      for (const SDep &Edge : Unit.Preds)
        if (MachineInstr *Other = Edge.getSUnit()->getInstr(); Other && binds(Edge, *Other, *Unit.getInstr()))
          Earlier[Unit.getInstr()].insert(Ids[Other]);
    addDoubtfulAccesses(Cyclic.contains(&Block));
    exitRegion();
  }

  bool binds(const SDep &Edge, MachineInstr &First, MachineInstr &Second) {
    if (Edge.getKind() == SDep::Order)
      return true;
    auto IsUnmodelled = [&](MachineOperand &MO) {
      return MO.isReg() && MO.getReg() && TRI->regsOverlap(MO.getReg(), Edge.getReg()) && !IsModelled(MO.getReg());
    };
    return any_of(First.operands(), IsUnmodelled) || any_of(Second.operands(), IsUnmodelled);
  }

  // Of two accesses that LLVM takes to be disjoint, some are kept in order only by a register's dependences.
  void addDoubtfulAccesses(bool IsInCycle) {
    BatchAAResults AcrossTrips(Aliases);
    AcrossTrips.enableCrossIterationMode();
    DenseMap<Register, unsigned> Versions;
    std::vector<Access> Accesses;
    for (SUnit &Unit : SUnits) {
      MachineInstr &MI = *Unit.getInstr();
      if (MI.mayLoadOrStore() && !MI.isDereferenceableInvariantLoad()) {
        Access Own{&MI, {}};
        for (MachineOperand &MO : MI.all_uses())
          if (MO.getReg() && IsModelled(MO.getReg()))
            Own.Reads.emplace_back(MO.getReg(), Versions[MO.getReg()]);
        std::set<unsigned> &Known = Earlier[&MI];
        for (const Access &Other : Accesses)
          if ((MI.mayStore() || Other.MI->mayStore()) && !Known.count(Ids[Other.MI]) && isDoubtful(Other, Own, IsInCycle, AcrossTrips))
            Known.insert(Ids[Other.MI]);
        Accesses.push_back(std::move(Own));
      }
      for (MachineOperand &MO : MI.all_defs())
        ++Versions[MO.getReg()];
    }
  }

  bool isDoubtful(const Access &First, const Access &Second, bool IsInCycle, BatchAAResults &AcrossTrips) {
    // A target compares offsets from one register even if that is written between the two.
    if (TII->areMemAccessesTriviallyDisjoint(*First.MI, *Second.MI) || TII->areMemAccessesTriviallyDisjoint(*Second.MI, *First.MI))
      return First.readsChangedRegister(Second);
    // After tail duplication, a block has code of two trips, in which one value of the IR may be two addresses.
    for (MachineMemOperand *A : First.MI->memoperands())
      for (MachineMemOperand *B : Second.MI->memoperands())
        if (IsInCycle && A->getValue() && B->getValue() && AcrossTrips.alias(locationOf(*A), locationOf(*B)) != AliasResult::NoAlias)
          return true;
    return false;
  }

  // Scopes of `restrict` are left out, since they may hold for one trip only.
  static MemoryLocation locationOf(const MachineMemOperand &Operand) {
    AAMDNodes Types;
    Types.TBAA = Operand.getAAInfo().TBAA;
    LocationSize Size = Operand.getSize();
    if (Operand.getOffset() < 0 || !Size.hasValue() || Size.isScalable())
      return MemoryLocation::getBeforeOrAfter(Operand.getValue(), Types);
    return MemoryLocation(Operand.getValue(), LocationSize::upperBound(Operand.getOffset() + Size.getValue().getFixedValue()), Types);
  }
};
} // namespace optimal_alloc
