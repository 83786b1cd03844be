// The register allocator. It describes each function in a folder, runs a command on that, and applies the edits that
// the command leaves there, or the best of several. Without any, LLVM's greedy allocator takes the function. See docs/llvm.md.

#include "apply.h"
#include "bank_selector.h"
#include "describe.h"
#include "heat.h"
#include "registries.h"
#include "rival.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/RegAllocPBQP.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

namespace optimal_alloc {
namespace {

// PBQP can take very long on a large function.
constexpr unsigned SecondsForARival = 60;
// Duplicating a dispatch makes an edge from each handler to each.
constexpr unsigned MostHandlers = 256;

bool hasComputedGoto(Module &M) {
  auto IsDispatch = [](BasicBlock &Block) { return isa<IndirectBrInst>(Block.getTerminator()); };
  return any_of(M, [&](Function &F) { return any_of(F, IsDispatch); });
}

class Allocator : public MachineFunctionPass {
public:
  static char ID;

  explicit Allocator(Phase Own) : MachineFunctionPass(ID), Own(Own) {
    Rivals["greedy"].reset(createGreedyRegisterAllocator(filterOf(Own)));
    Rivals["basic"].reset(createBasicRegisterAllocator(filterOf(Own)));
    if (Own == Phase::Last)
      Rivals["pbqp"].reset(createDefaultPBQPRegisterAllocator());
    Usual.reset(createGreedyRegisterAllocator(Own == Phase::Gpu ? onlyFile('S') : filterOf(Own)));
  }

  StringRef getPassName() const override { return "optimal-alloc"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    for (const auto &[Name, Rival] : Rivals) {
      AnalysisUsage Theirs;
      Rival->getAnalysisUsage(Theirs);
      for (AnalysisID Required : Theirs.getRequiredSet())
        Usage.addRequiredID(Required);
    }
    if (Files.reorders())
      Usage.addRequired<AAResultsWrapperPass>();
    // The rewriter needs these, for the functions that the greedy allocator takes.
    Usage.addPreserved<SlotIndexesWrapperPass>().addPreserved<LiveIntervalsWrapperPass>().addPreserved<DebugVariablesPass>();
    Usage.addPreserved<StacksPass>().addPreserved<AssignmentPass>().addPreserved<MatrixPass>();
    Usage.addPreservedID(MachineDominatorsID).addPreservedID(MachineLoopInfoID);
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  MachineFunctionProperties getClearedProperties() const override {
    return MachineFunctionProperties().set(MachineFunctionProperties::Property::IsSSA);
  }

  bool doInitialization(Module &M) override {
    if (Files.selectsBanks())
      Selector = BankSelector::replaceUsual(getResolver()->getPMDataManager(), M, Files);
    if (Files.wantsHeat())
      Files.write("heat", describeHeat(M));
    // An instruction stays in its block, so each handler of an interpreter needs its own copy of the dispatch.
    if (Files.reorders() && hasComputedGoto(M))
      setDefault("tail-dup-pred-size", MostHandlers);
    return MachineFunctionPass::doInitialization(M);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    MF.getRegInfo().freezeReservedRegs();
    if (Own == Phase::Vectors && virtualsOf(Own, {MF}).empty())
      return false;
    if (Selector)
      Selector->noteFallback(MF);
    if (Selector || IsTrial || !allocate(MF))
      runRival(*Usual, MF);
    return true;
  }

private:
  // A later phase of a copy that only measures is left to LLVM.
  static inline bool IsTrial = false;
  Phase Own;
  Exchange Files;
  BankSelector *Selector = nullptr;
  std::map<StringRef, std::unique_ptr<FunctionPass>> Rivals;
  std::unique_ptr<FunctionPass> Usual;

  // Unless it returns true, the function is as it was.
  bool allocate(MachineFunction &MF) {
    std::string Name = json::fixUTF8(MF.getName()) + (Own == Phase::Vectors ? ".vectors" : "");
    Files.log("begin", Name);
    Files.remove("contest");
    Coverage Modelled(MF, Own, Files.modelled());
    if (std::optional<std::string> Obstacle = Modelled.obstacle(assignmentOf(getAnalysis<AssignmentPass>()))) {
      Files.log("obstacle", *Obstacle);
      return false;
    }
    const MachineBlockFrequencyInfo &Frequencies = getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI();
    AAResults *Aliases = Files.reorders() ? &getAnalysis<AAResultsWrapperPass>().getAAResults() : nullptr;
    Files.writeFromACopy("function", MF, [&] { return Describer(MF, Own, Modelled, Frequencies).describe(Name, Aliases); });
    for (StringRef Rival : Files.rivals())
      Files.writeFromACopy(Rival, MF, [&] { return Rivals.count(Rival) ? allocationBy(*Rivals[Rival], MF) : nullptr; });
    std::optional<json::Object> Edits = Files.ask(Name);
    if (Edits && Edits->get("candidates"))
      Edits = choose(MF, Name, list(*Edits, "candidates"));
    return Edits && Files.editSafely(MF, [&] { edit(MF, *Edits); });
  }

  void edit(MachineFunction &MF, const json::Object &Edits) {
    Editor(MF, Own, getAnalysis<LiveIntervalsWrapperPass>().getLIS(), *this).apply(Edits);
  }

  // Measures the final code of LLVM's allocation and of each of ours, and asks which to take.
  std::optional<json::Object> choose(MachineFunction &MF, StringRef Name, const json::Array &Candidates) {
    auto Measure = [&](const std::string &File, function_ref<void()> Allocate) {
      Files.writeFromACopy("code-" + File, MF, [&] {
        IsTrial = true;
        alarm(SecondsForARival);
        Allocate();
        return finalCode(MF, *this);
      });
    };
    Measure("greedy", [&] { runRival(*Usual, MF); });
    for (auto [Index, Edits] : enumerate(Candidates)) {
      auto Edit = [&, Own = Edits.getAsObject()] { edit(MF, *Own); };
      Measure(std::to_string(Index), Edit);
      // If a later pass fails on sound edits, that only rules them out.
      if (std::string Failure = "code-" + std::to_string(Index) + "-failure"; Files.has(Failure) && Files.trial(MF, Edit).IsDone)
        Files.remove(Failure);
    }
    std::optional<json::Object> Choice = Files.ask(Name);
    if (!Choice)
      return std::nullopt;
    return *Candidates[number(*Choice, "chosen")].getAsObject();
  }

  json::Value allocationBy(FunctionPass &Rival, MachineFunction &MF) {
    LiveIntervals &Intervals = getAnalysis<LiveIntervalsWrapperPass>().getLIS();
    std::vector<SlotIndex> Originals;
    for (MachineInstr *MI : instructionsOf(MF))
      Originals.push_back(Intervals.getInstructionIndex(*MI));
    alarm(SecondsForARival);
    runRival(Rival, MF);
    return describeAllocation({MF}, *Intervals.getSlotIndexes(), Originals, assignmentOf(getAnalysis<AssignmentPass>()));
  }

  // A plugin cannot add passes to the pipeline, so the rival borrows this one's analyses.
  void runRival(FunctionPass &Rival, MachineFunction &MF) {
    PMDataManager &Manager = getResolver()->getPMDataManager();
    if (!Rival.getResolver())
      Rival.setResolver(new AnalysisResolver(Manager));
    Manager.initializeAnalysisImpl(&Rival);
    Rival.runOnFunction(MF.getFunction());
    Rival.releaseMemory();
  }
};

char Allocator::ID;

template <Phase Own> FunctionPass *make() { return new Allocator(Own); }

__attribute__((constructor)) void install() {
  RegisterRegAlloc::setDefault(make<Phase::Last>);
  chooseAllocator("riscv-rvv-regalloc", make<Phase::Vectors>);
  chooseAllocator("sgpr-regalloc", make<Phase::Gpu>);
  // Without it, PBQP does not see that copies cost anything.
  setDefault("pbqp-coalescing", true);
}
} // namespace
} // namespace optimal_alloc
