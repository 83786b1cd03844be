// The register allocator `optimal`. It describes each function in a folder, runs a command on that, and applies the
// edits that the command leaves there. Without any, LLVM's greedy allocator takes the function. See docs/llvm.md.

#include "apply.h"
#include "describe.h"
#include "rival.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/RegAllocPBQP.h"
#include "llvm/CodeGen/RegAllocRegistry.h"
#include "llvm/IR/LegacyPassManagers.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include <csignal>
#include <sys/wait.h>
#include <unistd.h>

namespace optimal_alloc {
namespace {

// PBQP can take very long on a large function.
constexpr unsigned SecondsForARival = 60;

class Allocator : public MachineFunctionPass {
public:
  static char ID;

  Allocator() : MachineFunctionPass(ID) {
    Rivals["greedy"].reset(createGreedyRegisterAllocator());
    Rivals["basic"].reset(createBasicRegisterAllocator());
    Rivals["pbqp"].reset(createDefaultPBQPRegisterAllocator());
  }

  StringRef getPassName() const override { return "optimal-alloc"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    for (const auto &[Name, Rival] : Rivals) {
      AnalysisUsage Own;
      Rival->getAnalysisUsage(Own);
      for (AnalysisID Required : Own.getRequiredSet())
        Usage.addRequiredID(Required);
    }
    // The rewriter needs these, for the functions that the greedy allocator takes.
    Usage.addPreserved<SlotIndexesWrapperPass>().addPreserved<LiveIntervalsWrapperPass>().addPreserved<DebugVariablesPass>();
    Usage.addPreserved<StacksPass>().addPreserved<AssignmentPass>().addPreserved<MatrixPass>();
    Usage.addPreservedID(MachineDominatorsID).addPreservedID(MachineLoopInfoID);
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  MachineFunctionProperties getClearedProperties() const override {
    return MachineFunctionProperties().set(MachineFunctionProperties::Property::IsSSA);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    const char *Variable = getenv("OPTIMAL_ALLOC_EXCHANGE");
    if (!Variable)
      report_fatal_error("optimal-alloc: this plugin runs only under `optimal-alloc cc` and `import`", false);
    Folder = Variable;
    json::Value Request = *read("request");
    LiveIntervals &Intervals = getAnalysis<LiveIntervalsWrapperPass>().getLIS();
    MF.getRegInfo().freezeReservedRegs();

    writeFromACopy("function", [&] { return Describer(MF, getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI()).describe(); });
    for (const json::Value &Entry : *Request.getAsObject()->getArray("rivals"))
      writeFromACopy(*Entry.getAsString(), [&] {
        std::vector<SlotIndex> Originals;
        for (MachineInstr *MI : instructionsOf(MF))
          Originals.push_back(Intervals.getInstructionIndex(*MI));
        alarm(SecondsForARival);
        runRival(*Entry.getAsString(), MF);
        return describeAllocation({MF}, *Intervals.getSlotIndexes(), Originals, assignmentOf(getAnalysis<AssignmentPass>()));
      });

    std::vector<StringRef> Words;
    for (const json::Value &Word : *Request.getAsObject()->getArray("command"))
      Words.push_back(*Word.getAsString());
    std::string Name = json::fixUTF8(MF.getName());
    Words.push_back(Name);
    sys::fs::remove(path("edits"));
    if (sys::ExecuteAndWait(Words[0], Words) != 0)
      report_fatal_error("optimal-alloc: stopped in " + MF.getName(), false);
    if (std::optional<json::Value> Edits = read("edits"))
      Editor(MF, Intervals, *this).apply(*Edits->getAsObject());
    else
      runRival("greedy", MF);
    return true;
  }

private:
  std::map<StringRef, std::unique_ptr<FunctionPass>> Rivals;
  std::string Folder;

  std::string path(StringRef Name) { return Folder + "/" + Name.str() + ".json"; }

  std::optional<json::Value> read(StringRef Name) {
    auto File = MemoryBuffer::getFile(path(Name));
    return File ? std::optional(cantFail(json::parse((*File)->getBuffer()))) : std::nullopt;
  }

  // A plugin cannot add passes to the pipeline, so the rival borrows this one's analyses.
  void runRival(StringRef Name, MachineFunction &MF) {
    FunctionPass &Rival = *Rivals[Name];
    PMDataManager &Manager = getResolver()->getPMDataManager();
    if (!Rival.getResolver())
      Rival.setResolver(new AnalysisResolver(Manager));
    Manager.initializeAnalysisImpl(&Rival);
    Rival.runOnFunction(MF.getFunction());
    Rival.releaseMemory();
  }

  // A machine function cannot be cloned with its analyses, but the process can. If the copy fails, there is no file.
  void writeFromACopy(StringRef Name, function_ref<json::Value()> Make) {
    sys::fs::remove(path(Name));
    pid_t Copy = fork();
    if (Copy < 0)
      report_fatal_error(Twine("optimal-alloc: cannot start a process: ") + strerror(errno), false);
    if (Copy > 0) {
      int Status = 0;
      while (waitpid(Copy, &Status, 0) < 0 && errno == EINTR) {
      }
      if (Status != 0)
        sys::fs::remove(path(Name));
      return;
    }
    // Clang's handlers would remove the output, and carry on as a second driver.
    for (int Signal = 1; Signal < NSIG; ++Signal)
      signal(Signal, SIG_DFL);
    remove_fatal_error_handler();
    install_fatal_error_handler([](void *, const char *, bool) { _exit(1); });
    close(STDERR_FILENO);
    json::Value Description = Make();
    std::error_code Error;
    raw_fd_ostream File(path(Name), Error);
    if (!Error)
      File << Description;
    File.flush();
    _exit(Error || File.has_error());
  }
};

char Allocator::ID;
RegisterRegAlloc Registration("optimal", "optimal-alloc", []() -> FunctionPass * { return new Allocator; });
} // namespace
} // namespace optimal_alloc
