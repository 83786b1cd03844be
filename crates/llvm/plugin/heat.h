// How much each function of a module runs, for sharing out a budget.
#pragma once

#include "subject.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/BranchProbabilityInfo.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/JSON.h"

namespace optimal_alloc {

// Without a profile, each function counts as called once.
inline json::Value describeHeat(Module &M) {
  bool HasProfile = M.getProfileSummary(false);
  json::Object Functions;
  for (Function &F : M) {
    if (F.isDeclaration() || F.hasAvailableExternallyLinkage())
      continue;
    DominatorTree Dominators(F);
    LoopInfo Loops(Dominators);
    BranchProbabilityInfo Probabilities(F, Loops, nullptr, &Dominators);
    BlockFrequencyInfo Frequencies(F, Probabilities, Loops);
    double Executed = 0;
    size_t Size = 0;
    for (BasicBlock &Block : F) {
      size_t Own = count_if(Block, [](Instruction &I) { return !I.isDebugOrPseudoInst(); });
      Executed += double(Own) * Frequencies.getBlockFreq(&Block).getFrequency() / Frequencies.getEntryFreq().getFrequency();
      Size += Own;
    }
    double Calls = F.getEntryCount() ? F.getEntryCount()->getCount() : !HasProfile;
    Functions[json::fixUTF8(F.getName())] = json::Object{{"executed", Calls * Executed}, {"size", Size}};
  }
  return json::Object{{"pending", std::move(Functions)}};
}
} // namespace optimal_alloc
