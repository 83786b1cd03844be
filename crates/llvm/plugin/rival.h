// Describes what one of LLVM's allocators has made of a function.
#pragma once

#include "parts.h"
#include "llvm/CodeGen/SlotIndexes.h"
#include "llvm/Support/JSON.h"

namespace optimal_alloc {

// `Originals` has the index that each instruction had. One that replaces it, to fold a slot, inherits that.
inline json::Value describeAllocation(Subject S, const SlotIndexes &Indexes, ArrayRef<SlotIndex> Originals, const VirtRegMap &Assigned) {
  DenseMap<const MachineInstr *, size_t> Ids;
  for (auto [Id, Index] : enumerate(Originals))
    Ids[Indexes.getInstructionFromIndex(Index)] = Id;
  json::Array Blocks;
  for (const Part &Own : partsOf(S.MF)) {
    json::Array Code;
    for (MachineInstr &MI : Own.code()) {
      if (MI.isDebugOrPseudoInstr() || MI.isImplicitDef() || (MI.isKill() && !Ids.count(&MI)))
        continue;
      json::Object Result{{"opcode", S.TII.getName(MI.getOpcode())}, {"is_copy", MI.isCopyLike()}, {"stores", MI.mayStore()}};
      if (auto Id = Ids.find(&MI); Id != Ids.end())
        Result["id"] = Id->second;
      json::Array Operands;
      for (MachineOperand &MO : MI.operands()) {
        if (MO.isFI() && S.MF.getFrameInfo().isSpillSlotObjectIndex(MO.getIndex()))
          Result["slot"] = MO.getIndex();
        if (!MO.isReg() || !MO.getReg() || (MO.getReg().isVirtual() && !Assigned.hasPhys(MO.getReg())))
          continue;
        json::Object Operand{{"position", MO.getOperandNo()}, {"is_def", MO.isDef()}, {"is_implicit", MO.isImplicit()}};
        MCRegister Whole = MO.getReg().isVirtual() ? Assigned.getPhys(MO.getReg()) : MO.getReg().asMCReg();
        unsigned Index = MI.isSubregToReg() && MO.isDef() ? MI.getOperand(3).getImm() : MO.getSubReg();
        MCRegister Named = Index ? S.TRI.getSubReg(Whole, Index) : Whole;
        Operand["register"] = Named.id();
        if (Named && (MI.isCopyLike() || !Ids.count(&MI)))
          Operand["parts"] = json::Array(map_range(S.TRI.subregs(Named), [](MCPhysReg Reg) { return unsigned(Reg); }));
        if (MO.getReg().isVirtual())
          Operand["virtual"] = Assigned.getOriginal(MO.getReg()).virtRegIndex();
        Operands.push_back(std::move(Operand));
      }
      Result["operands"] = std::move(Operands);
      Code.push_back(std::move(Result));
    }
    Blocks.push_back(std::move(Code));
  }
  return Blocks;
}
} // namespace optimal_alloc
