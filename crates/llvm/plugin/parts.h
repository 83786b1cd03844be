// The blocks of an instance. A call that may unwind leaves its machine block in the middle, so there that has two parts.
#pragma once

#include "subject.h"

namespace optimal_alloc {

inline bool isPad(const MachineBasicBlock *Block) { return Block->isEHPad(); }

// As in LLVM's own allocators, it is the last call of a block that has a landing pad.
inline MachineInstr *invokeOf(MachineBasicBlock &Block) {
  if (none_of(Block.successors(), isPad))
    return nullptr;
  for (MachineInstr &MI : reverse(Block))
    if (MI.isCall())
      return &MI;
  return nullptr;
}

struct Part {
  MachineBasicBlock *Block;
  // Set in both parts of a block that has two.
  MachineInstr *Invoke = nullptr;
  bool IsRest = false;

  bool mayUnwind() const { return Invoke && !IsRest; }

  auto code() const {
    auto Cut = Invoke ? std::next(Invoke->getIterator()) : Block->instr_end();
    return IsRest ? make_range(Cut, Block->instr_end()) : make_range(Block->instr_begin(), Cut);
  }
};

inline std::vector<Part> partsOf(MachineFunction &MF) {
  std::vector<Part> Parts;
  for (MachineBasicBlock &Block : MF) {
    MachineInstr *Invoke = invokeOf(Block);
    Parts.push_back({&Block, Invoke});
    if (Invoke)
      Parts.push_back({&Block, Invoke, true});
  }
  return Parts;
}
} // namespace optimal_alloc
