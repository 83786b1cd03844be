// A machine function cannot be cloned with its analyses, but the process can.
#pragma once

#include "subject.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LLVMRemarkStreamer.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include <csignal>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace optimal_alloc {

inline bool writeFile(StringRef Path, StringRef Text, sys::fs::OpenFlags Flags = sys::fs::OF_None) {
  std::error_code Error;
  raw_fd_ostream File(Path, Error, Flags);
  if (Error)
    return false;
  File << Text;
  File.close();
  bool IsWritten = !File.has_error();
  File.clear_error();
  return IsWritten;
}

// With neither, the copy was stopped from outside: by its alarm, a lack of memory, or a full disk.
struct Ending {
  bool IsDone = false;
  std::optional<std::string> Failure;
};

// A process gets the lowest that is free, and clang has few open.
constexpr int MostDescriptors = 1024;

enum CopyStatus { CopyDone, CopyFailed, CopyStopped };

// An allocator that runs out of registers reports an error, and carries on with a wrong allocation.
struct QuitAtError : DiagnosticHandler {
  bool handleDiagnostics(const DiagnosticInfo &Info) override {
    if (Info.getSeverity() != DS_Error)
      return true;
    DiagnosticPrinterRawOStream Printer(errs());
    Info.print(Printer);
    _exit(CopyFailed);
  }
};

// Clang's handlers would remove the output, and carry on as a second driver.
inline void detachFromClang(LLVMContext &Context, const std::string &Errors) {
  for (int Signal = 1; Signal < NSIG; ++Signal)
    signal(Signal, SIG_DFL);
  rlimit NoCore{0, 0};
  setrlimit(RLIMIT_CORE, &NoCore);
  // Clang's streams would flush what they hold a second time.
  int Nowhere = open("/dev/null", O_WRONLY);
  for (int Descriptor = 0; Descriptor < MostDescriptors; ++Descriptor)
    if (int Mode = fcntl(Descriptor, F_GETFL); Mode != -1 && (Mode & O_ACCMODE) != O_RDONLY)
      dup2(Nowhere, Descriptor);
  dup2(open(Errors.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
  remove_fatal_error_handler();
  install_fatal_error_handler([](void *, const char *Reason, bool) {
    errs() << "\n" << Reason;
    _exit(CopyFailed);
  });
  Context.setDiagnosticHandler(std::make_unique<QuitAtError>());
  Context.setLLVMRemarkStreamer(nullptr);
}

// The verifier's first complaint, or else the last line.
inline std::string reasonIn(const std::string &Errors) {
  auto File = MemoryBuffer::getFile(Errors);
  StringRef Text = File ? (*File)->getBuffer().trim() : "";
  if (size_t Complaint = Text.find("Bad machine code"); Complaint != StringRef::npos)
    return Text.substr(Complaint).split(" ***").first.str();
  return Text.substr(Text.rfind('\n') + 1).str();
}

// `Work` returns whether it could store its result. What it prints goes to the file `Errors`.
inline Ending runInACopy(MachineFunction &MF, const std::string &Errors, function_ref<bool()> Work) {
  pid_t Copy = fork();
  if (Copy < 0)
    report_fatal_error(Twine("optimal-alloc: cannot start a process: ") + strerror(errno), false);
  if (Copy == 0) {
    detachFromClang(MF.getFunction().getContext(), Errors);
    _exit(Work() ? CopyDone : CopyStopped);
  }
  int Status = 0;
  while (waitpid(Copy, &Status, 0) < 0)
    if (errno != EINTR)
      return {};
  if (WIFSIGNALED(Status) && is_contained({SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGABRT}, WTERMSIG(Status)))
    return {false, strsignal(WTERMSIG(Status))};
  if (WIFEXITED(Status) && WEXITSTATUS(Status) == CopyFailed)
    return {false, reasonIn(Errors)};
  return {Status == 0, std::nullopt};
}
} // namespace optimal_alloc
