// The folder in which the plugin and the command leave files for each other.
#pragma once

#include "sandbox.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Program.h"

namespace optimal_alloc {

inline unsigned number(const json::Value &Value) { return *Value.getAsInteger(); }
inline unsigned number(const json::Object &Object, StringRef Key) { return *Object.getInteger(Key); }
inline const json::Array &list(const json::Object &Object, StringRef Key) { return *Object.getArray(Key); }

class Exchange {
public:
  Exchange() {
    const char *Variable = getenv("OPTIMAL_ALLOC_EXCHANGE");
    if (!Variable)
      report_fatal_error("optimal-alloc: this plugin runs only under `optimal-alloc`; try `optimal-alloc llc`", false);
    Folder = Variable;
    Request = *read("request");
  }

  bool selectsBanks() const { return *Request.getBoolean("banks"); }
  bool reorders() const { return *Request.getBoolean("reorder"); }
  bool wantsHeat() const { return *Request.getBoolean("wants_heat"); }
  const json::Object &modelled() const { return *Request.getObject("modelled"); }
  std::vector<StringRef> rivals() const { return words("rivals"); }

  // `Event` is `begin`, with a function's name, or else an `obstacle` or `internal_error` of the function last begun.
  void log(StringRef Event, StringRef Text) const {
    std::string Line;
    raw_string_ostream(Line) << json::Value(json::Object{{Event, json::fixUTF8(Text)}}) << "\n";
    if (!writeFile(path("log"), Line, sys::fs::OF_Append))
      report_fatal_error("optimal-alloc: cannot write in " + Twine(Folder), false);
  }

  // Runs the command on what has been written, and returns its edits.
  std::optional<json::Object> ask(StringRef Function) const {
    std::vector<StringRef> Words = words("command");
    Words.push_back(Function);
    sys::fs::remove(path("edits"));
    std::string Error;
    int Status = sys::ExecuteAndWait(Words[0], Words, std::nullopt, {}, 0, 0, &Error);
    if (Status == 0)
      return read("edits");
    if (Status == Refused)
      report_fatal_error("optimal-alloc: stopped in " + Function, false);
    log("internal_error", "the search's process ended early: " + (Error.empty() ? "exit status " + std::to_string(Status) : Error));
    return std::nullopt;
  }

  void write(StringRef Name, const json::Value &Content) const { writeFile(path(Name), formatv("{0}", Content).str()); }
  bool has(StringRef Name) const { return sys::fs::exists(path(Name)); }
  void remove(StringRef Name) const { sys::fs::remove(path(Name)); }

  // If the copy fails there is no such file, but one that says why. If it is stopped from outside, there is neither.
  void writeFromACopy(StringRef Name, MachineFunction &MF, function_ref<json::Value()> Make) const {
    std::string Failure = path(Name.str() + "-failure");
    sys::fs::remove(Failure);
    Ending End = runInACopy(MF, path("reason"), [&] {
      std::string Text;
      raw_string_ostream(Text) << Make();
      return writeFile(path(Name), Text);
    });
    if (!End.IsDone)
      sys::fs::remove(path(Name));
    if (End.Failure)
      writeFile(Failure, formatv("{0}", json::Value(json::fixUTF8(*End.Failure))).str());
  }

  // Whether the edit passes LLVM's verifier, in a copy.
  Ending trial(MachineFunction &MF, function_ref<void()> Edit) const {
    auto Try = [&](bool Edits, bool Verifies) {
      return runInACopy(MF, path("reason"), [&] {
        if (Edits)
          Edit();
        return !Verifies || MF.verify();
      });
    };
    Ending End = Try(true, true);
    // The verifier rejects some of what clang makes by itself.
    return End.Failure && Try(false, true).Failure ? Try(true, false) : End;
  }

  // An edit cannot be undone, so it is made only once it has passed its trial. Returns whether it was.
  bool editSafely(MachineFunction &MF, function_ref<void()> Edit) const {
    Ending End = trial(MF, Edit);
    if (End.IsDone)
      Edit();
    else
      log("internal_error", "the edits failed: " + End.Failure.value_or("their trial was stopped"));
    return End.IsDone;
  }

private:
  // The command has said what the user has to mend.
  static constexpr int Refused = 2;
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
