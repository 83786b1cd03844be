// The folder in which the plugin and the command leave files for each other.
#pragma once

#include "subject.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include <csignal>
#include <sys/wait.h>
#include <unistd.h>

namespace optimal_alloc {

inline unsigned number(const json::Value &Value) { return *Value.getAsInteger(); }
inline unsigned number(const json::Object &Object, StringRef Key) { return *Object.getInteger(Key); }
inline const json::Array &list(const json::Object &Object, StringRef Key) { return *Object.getArray(Key); }

class Exchange {
public:
  Exchange() {
    const char *Variable = getenv("OPTIMAL_ALLOC_EXCHANGE");
    if (!Variable)
      report_fatal_error("optimal-alloc: this plugin runs only under `optimal-alloc cc` and `import`", false);
    Folder = Variable;
    Request = *read("request");
  }

  bool selectsBanks() const { return *Request.getBoolean("banks"); }
  std::vector<StringRef> rivals() const { return words("rivals"); }

  // Runs the command on what has been written, and returns its edits.
  std::optional<json::Object> ask(StringRef Function) const {
    std::vector<StringRef> Words = words("command");
    Words.push_back(Function);
    sys::fs::remove(path("edits"));
    if (sys::ExecuteAndWait(Words[0], Words) != 0)
      report_fatal_error("optimal-alloc: stopped in " + Function, false);
    return read("edits");
  }

  // A machine function cannot be cloned with its analyses, but the process can. If the copy fails, there is no file.
  void writeFromACopy(StringRef Name, function_ref<json::Value()> Make) const {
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

private:
  std::string Folder;
  json::Object Request;

  std::string path(StringRef Name) const { return Folder + "/" + Name.str() + ".json"; }

  std::optional<json::Object> read(StringRef Name) const {
    auto File = MemoryBuffer::getFile(path(Name));
    return File ? std::optional(std::move(*cantFail(json::parse((*File)->getBuffer())).getAsObject())) : std::nullopt;
  }

  std::vector<StringRef> words(StringRef Key) const {
    std::vector<StringRef> Words;
    for (const json::Value &Word : list(Request, Key))
      Words.push_back(*Word.getAsString());
    return Words;
  }
};
} // namespace optimal_alloc
