// Runs the passes that follow allocation at once, in a copy of the process.
#pragma once

#include "meter.h"
#include "llvm/CodeGen/AsmPrinter.h"
#include "llvm/IR/LegacyPassManagers.h"

namespace optimal_alloc {

// A plugin is given no way to see the pipeline.
struct ManagerOpener : PMDataManager {
  static auto &passesOf(PMDataManager &Manager) { return Manager.*&ManagerOpener::PassVector; }
};
struct TopOpener : PMTopLevelManager {
  static PMDataManager &firstOf(PMTopLevelManager &Top) { return *(Top.*&TopOpener::PassManagers).front(); }
};

using Stage = std::pair<PMDataManager *, FunctionPass *>;

inline void collectFunctionPasses(PMDataManager &Manager, std::vector<Stage> &Stages) {
  for (Pass *Own : ManagerOpener::passesOf(Manager))
    if (Manager.getPassManagerType() == PMT_FunctionPassManager)
      Stages.emplace_back(&Manager, static_cast<FunctionPass *>(Own));
    else if (PMDataManager *Inner = Own->getAsPMDataManager())
      collectFunctionPasses(*Inner, Stages);
}

// Measures the code that the function has once `Allocator` is done. Passes over the whole module, such as the outliner,
// are left out. It is null if the pipeline prints no code.
inline json::Value finalCode(MachineFunction &MF, FunctionPass &Allocator) {
  std::vector<Stage> Stages;
  collectFunctionPasses(TopOpener::firstOf(*Allocator.getResolver()->getPMDataManager().getTopLevelManager()), Stages);
  auto First = find_if(Stages, [&](Stage Own) { return Own.second == &Allocator; });
  ConditionalReturns Returns;
  for (auto [Manager, Own] : make_range(First, Stages.end())) {
    if (Own->getPassName() == "If Converter")
      Returns.remember(MF);
    if (Own != &Allocator) {
      Manager->initializeAnalysisImpl(Own);
      if (Own->getPassName().ends_with("Assembly Printer")) {
        auto &Printer = *static_cast<AsmPrinter *>(Own);
        auto *Measured = new Meter(MF);
        // Destroying the real one would flush it.
        (void)Printer.OutStreamer.release();
        Printer.OutStreamer.reset(Measured);
        Own->runOnFunction(MF.getFunction());
        Returns.restore(MF);
        return Measured->describe();
      }
    }
    if (Own == &Allocator || Own->runOnFunction(MF.getFunction()))
      Manager->removeNotPreservedAnalysis(Own);
    Manager->recordAvailableAnalysis(Own);
    Manager->removeDeadPasses(Own, MF.getName(), ON_FUNCTION_MSG);
  }
  return nullptr;
}
} // namespace optimal_alloc
