// Sets the options that LLVM keeps to itself.
#pragma once

#include "llvm/CodeGen/RegAllocRegistry.h"
#include "llvm/Support/CommandLine.h"

namespace optimal_alloc {
using namespace llvm;

// Chooses the allocator of a phase. The option's real type names a private twin of `RegisterRegAlloc`, so the cast is
// formally undefined. Only the stored value is touched, which lies before the parser that differs. crates/llvm/tests
// runs it on each supported version.
inline void chooseAllocator(StringRef OptionName, RegisterRegAlloc::FunctionPassCtor Make) {
  using Option = cl::opt<RegisterRegAlloc::FunctionPassCtor, false, RegisterPassParser<RegisterRegAlloc>>;
  if (cl::Option *Found = cl::getRegisteredOptions().lookup(OptionName))
    static_cast<Option *>(Found)->setValue(Make);
}

// `Type` must be the option's own. What the user gives comes first.
template <typename Type> void setDefault(StringRef OptionName, Type Value) {
  if (cl::Option *Found = cl::getRegisteredOptions().lookup(OptionName); Found && !Found->getNumOccurrences())
    static_cast<cl::opt<Type> *>(Found)->setValue(Value);
}
} // namespace optimal_alloc
