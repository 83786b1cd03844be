// Stands in for GlobalISel's RegBankSelect. LLVM's `fast` mode runs first, and the edits start from what it leaves.
#pragma once

#include "bank_apply.h"
#include "bank_describe.h"
#include "pipeline.h"
#include "llvm/CodeGen/GlobalISel/RegBankSelect.h"
#include "llvm/Support/SaveAndRestore.h"

namespace optimal_alloc {

class BankSelector : public RegBankSelect {
public:
  // No registry leads to this pass, so it takes the place of the usual one in the finished pipeline.
  // That has to be in `greedy` mode, for block frequencies to be there.
  static BankSelector *replaceUsual(PMDataManager &Manager, Module &M, const Exchange &Files) {
    for (Pass *&Own : ManagerOpener::passesOf(Manager))
      if (Own->getPassID() == &RegBankSelect::ID) {
        auto *Selector = new BankSelector(Files);
        Own = Selector;
        Own->setResolver(new AnalysisResolver(Manager));
        Own->doInitialization(M);
        return Selector;
      }
    report_fatal_error("optimal-alloc: --banks needs GlobalISel, which an argument has turned off", false);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    auto Select = [&](Mode How) {
      SaveAndRestore Chosen(OptMode, How);
      RegBankSelect::runOnMachineFunction(MF);
    };
    Files.log("begin", MF.getName());
    for (auto [Name, How] : {std::pair("function", Fast), std::pair("greedy", Greedy)})
      Files.writeFromACopy(Name, MF, [&, How = How] {
        Select(How);
        return BankDescriber(MF, getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI()).describe();
      });
    std::optional<json::Object> Edits = Files.ask(json::fixUTF8(MF.getName()));
    bool KeepsGreedy = Edits && Edits->get("keeps_greedy");
    Select(KeepsGreedy ? Greedy : Fast);
    if (Edits && !KeepsGreedy)
      Files.editSafely(MF, [&] { BankEditor(MF).apply(*Edits); });
    return true;
  }

  // For a later pass to call. SelectionDAG has then compiled the function anew, and no bank was used.
  void noteFallback(const MachineFunction &MF) const {
    if (!MF.getProperties().hasProperty(MachineFunctionProperties::Property::Selected))
      Files.log("obstacle", "code that GlobalISel cannot select, so that it fell back to SelectionDAG");
  }

private:
  const Exchange &Files;

  explicit BankSelector(const Exchange &Files) : Files(Files) {}
};
} // namespace optimal_alloc
