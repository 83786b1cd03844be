// What LLVM's scheduler knows of a function: which instructions keep their order, and how long each takes.
#pragma once

#include "subject.h"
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
  // A graph grows with the square of its region.
  static constexpr unsigned LongestRegion = 8192;
  AAResults &Aliases;
  function_ref<bool(Register)> IsModelled;
  DenseMap<MachineInstr *, unsigned> Ids;
  DenseSet<MachineInstr *> Boundaries;
  DenseMap<MachineInstr *, std::set<unsigned>> Earlier;

  void schedule() override {}

  void addBlock(MachineBasicBlock &Block) {
    startBlock(&Block);
    MachineBasicBlock::iterator Start = Block.begin();
    unsigned Count = 0;
    for (MachineInstr &MI : Block) {
      if (MI.isDebugOrPseudoInstr())
        continue;
      if (Count < LongestRegion && !MI.isCall() && !MI.isTerminator() && !TII->isSchedulingBoundary(MI, &Block, MF)) {
        ++Count;
        continue;
      }
      Boundaries.insert(&MI);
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
    addChangedBases();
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

  // A target calls two accesses disjoint if they have other offsets from one register, even if that is written between
  // them. LLVM then keeps their order only by the register's dependences.
  void addChangedBases() {
    // The accesses that read each register, and how many of them came before its last def.
    DenseMap<Register, std::pair<std::vector<MachineInstr *>, size_t>> Readers;
    for (SUnit &Unit : SUnits) {
      MachineInstr &MI = *Unit.getInstr();
      for (MachineOperand &MO : MI.all_uses()) {
        if (!MI.mayLoadOrStore() || !MO.getReg() || !IsModelled(MO.getReg()))
          continue;
        auto &[All, Stale] = Readers[MO.getReg()];
        // A physical register may be written under another name.
        for (MachineInstr *Other : ArrayRef(All).take_front(MO.getReg().isPhysical() ? All.size() : Stale))
          if (Other != &MI && (MI.mayStore() || Other->mayStore()) &&
              (TII->areMemAccessesTriviallyDisjoint(*Other, MI) || TII->areMemAccessesTriviallyDisjoint(MI, *Other)))
            Earlier[&MI].insert(Ids[Other]);
        All.push_back(&MI);
      }
      for (MachineOperand &MO : MI.all_defs())
        if (auto Own = Readers.find(MO.getReg()); Own != Readers.end())
          Own->second.second = Own->second.first.size();
    }
  }
};
} // namespace optimal_alloc
