// How often the blocks of finished code run, in a copy of the process that only measures.
#pragma once

#include "subject.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include <cmath>

namespace optimal_alloc {

// For one call.
using Weights = DenseMap<const MachineBasicBlock *, double>;

// Each outermost loop runs `Factor` times as often as LLVM thinks, and at least `LeastTrips` times.
inline Weights weigh(MachineFunction &MF, double Factor = 1, double LeastTrips = 0) {
  MachineDominatorTree Dominators(MF);
  MachineLoopInfo Loops(Dominators);
  MachineBranchProbabilityInfo Probabilities;
  MachineBlockFrequencyInfo Frequencies;
  Frequencies.calculate(MF, Probabilities, Loops);
  Weights Of;
  for (MachineBasicBlock &Block : MF)
    Of[&Block] = Frequencies.getBlockFreqRelativeToEntryBlock(&Block);
  for (MachineLoop *Loop : Loops)
    if (double Trips = Of[Loop->getHeader()]; Trips > 0)
      for (MachineBasicBlock *Block : Loop->blocks())
        Of[Block] *= std::max(Factor, LeastTrips / Trips);
  return Of;
}

inline BranchProbability probability(double Share) {
  return BranchProbability::getRaw(std::clamp(Share, 0.0, 1.0) * BranchProbability::getDenominator());
}

// A loop of 32 trips gets about 6, and a branch that is taken once in 2,000 times once in 45.
inline void evenOut(MachineFunction &MF) {
  MachineBranchProbabilityInfo Probabilities;
  for (MachineBasicBlock &Block : MF) {
    if (!Block.hasSuccessorProbabilities())
      continue;
    std::vector<double> Roots;
    for (auto Next = Block.succ_begin(); Next != Block.succ_end(); ++Next)
      Roots.push_back(std::sqrt(1.0 + Probabilities.getEdgeProbability(&Block, Next).getNumerator()));
    double Total = std::accumulate(Roots.begin(), Roots.end(), 0.0);
    for (auto [Index, Root] : enumerate(Roots))
      Block.setSuccProbability(Block.succ_begin() + Index, probability(Root / Total));
  }
}

// LLVM's own, and three ways in which that may be wrong. Without a profile, a few tests of the arguments make it think
// that a function's main loop seldom starts.
inline std::array<Weights, 4> weightings(MachineFunction &MF) {
  constexpr double Longer = 8, UsualTrips = 32;
  auto Evener = [&] { return evenOut(MF), weigh(MF); };
  return {weigh(MF), weigh(MF, Longer, MF.getFunction().hasProfileData() ? 0 : UsualTrips), Evener(), Evener()};
}

// If-conversion makes returns conditional, and forgets how often they are taken.
class ConditionalReturns {
public:
  void remember(MachineFunction &MF) {
    MachineBranchProbabilityInfo Probabilities;
    Blocks = weigh(MF);
    for (MachineBasicBlock &Block : MF)
      for (MachineBasicBlock *Next : Block.successors())
        Edges[{&Block, Next}] = Blocks[&Block] * share(Probabilities.getEdgeProbability(&Block, Next));
  }

  // Gives each an edge to a block of its own.
  void restore(MachineFunction &MF) {
    const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();
    for (MachineBasicBlock &Block : MF) {
      bool MayReturn = any_of(Block.instrs(), [&](MachineInstr &MI) { return MI.isReturn() && TII.isPredicated(MI); });
      if (!MayReturn || !Block.hasSuccessorProbabilities())
        continue;
      double Stays = staying(Block);
      Block.normalizeSuccProbs();
      MachineBranchProbabilityInfo Probabilities;
      for (auto Next = Block.succ_begin(); Next != Block.succ_end(); ++Next)
        Block.setSuccProbability(Next, probability(Stays * share(Probabilities.getEdgeProbability(&Block, Next))));
      MF.push_back(MF.CreateMachineBasicBlock());
      Block.addSuccessor(&MF.back(), probability(1 - Stays));
    }
  }

private:
  Weights Blocks;
  DenseMap<std::pair<MachineBasicBlock *, MachineBasicBlock *>, double> Edges;

  static double share(BranchProbability Own) { return double(Own.getNumerator()) / Own.getDenominator(); }

  // It is a half where the blocks have changed too much.
  double staying(MachineBasicBlock &Block) {
    double Own = Blocks.lookup(&Block), Onward = 0;
    for (MachineBasicBlock *Next : Block.successors())
      Onward += Next->pred_size() == 1 ? Blocks.lookup(Next) : Edges.lookup({&Block, Next});
    return Onward > 0 && Onward < Own ? Onward / Own : 0.5;
  }
};
} // namespace optimal_alloc
