// Describes generic machine code whose registers have banks.
#pragma once

#include "subject.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/RegisterBankInfo.h"
#include "llvm/Support/JSON.h"

namespace optimal_alloc {

// Those that can be reached, each after the blocks that dominate it.
inline std::vector<MachineBasicBlock *> blocksInOrder(MachineFunction &MF) {
  ReversePostOrderTraversal<MachineFunction *> Order(&MF);
  return {Order.begin(), Order.end()};
}

class BankDescriber : Subject {
public:
  BankDescriber(MachineFunction &MF, const MachineBlockFrequencyInfo &Frequencies) : Subject{MF}, Frequencies(Frequencies) {}

  json::Value describe() {
    json::Array Blocks;
    if (MF.getProperties().hasProperty(MachineFunctionProperties::Property::FailedISel)) {
      Obstacle = "code that GlobalISel cannot translate";
    } else {
      for (MachineBasicBlock *Block : blocksInOrder(MF))
        Positions.try_emplace(Block, Positions.size());
      for (MachineInstr *MI : instructionsOf(MF))
        Ids.try_emplace(MI, Ids.size());
      for (MachineBasicBlock *Block : blocksInOrder(MF))
        Blocks.push_back(block(*Block));
    }
    return json::Object{{"name", json::fixUTF8(MF.getName())},
                        {"triple", MF.getSubtarget().getTargetTriple().str()},
                        {"obstacle", Obstacle},
                        {"register_count", MRI.getNumVirtRegs()},
                        {"blocks", std::move(Blocks)}};
  }

private:
  const MachineBlockFrequencyInfo &Frequencies;
  DenseMap<MachineBasicBlock *, unsigned> Positions;
  DenseMap<MachineInstr *, unsigned> Ids;
  std::optional<std::string> Obstacle;

  json::Value block(MachineBasicBlock &Block) {
    if (Block.isEHPad() || Block.isInlineAsmBrIndirectTarget())
      Obstacle = "exception handling or asm goto";
    if (!all_of(Block.predecessors(), [&](MachineBasicBlock *Source) { return Positions.count(Source); }))
      Obstacle = "a branch that is never reached";
    json::Array Code, Successors;
    for (MachineInstr &MI : Block)
      if (!MI.isDebugOrPseudoInstr())
        Code.push_back(instruction(MI));
    for (MachineBasicBlock *Next : Block.successors())
      Successors.push_back(Positions.lookup(Next));
    return json::Object{
        {"freq", Frequencies.getBlockFreqRelativeToEntryBlock(&Block)}, {"code", std::move(Code)}, {"successors", std::move(Successors)}};
  }

  json::Value instruction(MachineInstr &MI) {
    json::Array Defs, Uses;
    for (MachineOperand &MO : MI.operands())
      if (MO.isReg() && MO.getReg().isVirtual())
        (MO.isDef() ? Defs : Uses).push_back(operand(MI, MO));
    json::Object Result{{"id", Ids[&MI]}, {"opcode", TII.getName(MI.getOpcode())}, {"is_plain", isPlain(MI)}, {"source", sourceOf(MI)}};
    if (MI.isPHI()) {
      Result["kind"] = "phi";
    } else if (MI.isFullCopy()) {
      Register To = MI.getOperand(0).getReg(), From = MI.getOperand(1).getReg();
      if (MRI.getType(To).isValid() && MRI.getType(To) == MRI.getType(From))
        Result["kind"] = "alias";
      else if (To.isPhysical() != From.isPhysical() && MRI.getType(To.isPhysical() ? From : To).isValid())
        Result["home"] = bank(To.isPhysical() ? To : From);
    } else if (MI.getOpcode() == TargetOpcode::G_BITCAST && bank(MI.getOperand(0).getReg()) != bank(MI.getOperand(1).getReg())) {
      Result["home"] = "fpr";
    }
    Result["defs"] = std::move(Defs);
    Result["uses"] = std::move(Uses);
    return Result;
  }

  // Whether it is neither atomic, nor a load or store of less than its register.
  bool isPlain(MachineInstr &MI) {
    return all_of(MI.memoperands(), [&](MachineMemOperand *Access) {
      return !Access->isAtomic() && MI.getOperand(0).isReg() && Access->getMemoryType() == MRI.getType(MI.getOperand(0).getReg());
    });
  }

  json::Value operand(MachineInstr &MI, MachineOperand &MO) {
    std::string Type;
    raw_string_ostream(Type) << MRI.getType(MO.getReg());
    json::Object Result{{"position", MO.getOperandNo()}, {"register", MO.getReg().virtRegIndex()}, {"bank", bank(MO.getReg())}, {"type", Type}};
    if (MI.isPHI() && MO.isUse())
      Result["from"] = Positions.lookup(MI.getOperand(MO.getOperandNo() + 1).getMBB());
    return Result;
  }

  std::string bank(Register Reg) {
    const RegisterBank *Bank = MF.getSubtarget().getRegBankInfo()->getRegBank(Reg, MRI, TRI);
    std::string Name = Bank ? StringRef(Bank->getName()).lower() : "";
    if (Name == "gpr" || Name == "fpr")
      return Name;
    Obstacle = "a register in neither bank";
    return "gpr";
  }
};
} // namespace optimal_alloc
