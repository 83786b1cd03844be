// What every part of the plugin needs, and what differs between the supported versions of LLVM.
#pragma once

#include "llvm/CodeGen/LiveDebugVariables.h"
#include "llvm/CodeGen/LiveRegMatrix.h"
#include "llvm/CodeGen/LiveStacks.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/CodeGen/VirtRegMap.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

namespace optimal_alloc {
using namespace llvm;

#if LLVM_VERSION_MAJOR == 19
using AssignmentPass = VirtRegMap;
using MatrixPass = LiveRegMatrix;
using StacksPass = LiveStacks;
using DebugVariablesPass = LiveDebugVariables;
inline VirtRegMap &assignmentOf(AssignmentPass &Pass) { return Pass; }
inline LiveDebugVariables &variablesOf(DebugVariablesPass &Pass) { return Pass; }
inline void moveCallInfo(MachineInstr &Old, MachineInstr &New) { Old.getMF()->moveCallSiteInfo(&Old, &New); }
inline void recalculate(MachineDominatorTree &Tree, MachineFunction &MF) { Tree.calculate(MF); }
// An argument that later versions find by themselves.
#define WITH_REGISTER_INFO(Info) , Info
#else
using AssignmentPass = VirtRegMapWrapperLegacy;
using MatrixPass = LiveRegMatrixWrapperLegacy;
using StacksPass = LiveStacksWrapperLegacy;
using DebugVariablesPass = LiveDebugVariablesWrapperLegacy;
inline VirtRegMap &assignmentOf(AssignmentPass &Pass) { return Pass.getVRM(); }
inline LiveDebugVariables &variablesOf(DebugVariablesPass &Pass) { return Pass.getLDV(); }
inline void moveCallInfo(MachineInstr &Old, MachineInstr &New) { Old.getMF()->moveAdditionalCallInfo(&Old, &New); }
inline void recalculate(MachineDominatorTree &Tree, MachineFunction &MF) { Tree.recalculate(MF); }
#define WITH_REGISTER_INFO(Info)
#endif

// A function, with the descriptions of its target.
struct Subject {
  MachineFunction &MF;
  MachineRegisterInfo &MRI = MF.getRegInfo();
  const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
  const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();
};

// As LLVM's own allocators align their spill slots.
inline Align slotAlignment(MachineFunction &MF, const TargetRegisterClass &RC) {
  const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
  Align Wanted = TRI.getSpillAlign(RC);
  return TRI.canRealignStack(MF) ? Wanted : std::min(Wanted, MF.getSubtarget().getFrameLowering()->getStackAlign());
}

inline int makeSlot(MachineFunction &MF, const TargetRegisterClass &RC) {
  return MF.getFrameInfo().CreateSpillStackObject(MF.getSubtarget().getRegisterInfo()->getSpillSize(RC), slotAlignment(MF, RC));
}

// LLVM's interface for folding takes a tied pair as its def alone.
inline std::vector<unsigned> withoutTiedUses(const MachineInstr &MI, std::vector<unsigned> Positions) {
  erase_if(Positions, [&](unsigned Position) { return MI.isRegTiedToDefOperand(Position); });
  return Positions;
}

// `file.c:LINE`, and for inlined code also the line of the function itself that it came in by. The folder stays private.
inline json::Value sourceOf(const MachineInstr &MI) {
  auto Name = [](const DILocation *At) { return (sys::path::filename(At->getFilename()) + ":" + Twine(At->getLine())).str(); };
  const DILocation *Inner = MI.getDebugLoc().get(), *Outer = Inner;
  if (!Inner || Inner->getLine() == 0)
    return nullptr;
  while (Outer->getInlinedAt())
    Outer = Outer->getInlinedAt();
  return json::fixUTF8(Outer == Inner ? Name(Inner) : Name(Inner) + " from " + Name(Outer));
}

// Instructions are known by their position in this list.
inline std::vector<MachineInstr *> instructionsOf(MachineFunction &MF) {
  std::vector<MachineInstr *> All;
  for (MachineBasicBlock &Block : MF)
    for (MachineInstr &MI : Block)
      if (!MI.isDebugOrPseudoInstr())
        All.push_back(&MI);
  return All;
}
} // namespace optimal_alloc
