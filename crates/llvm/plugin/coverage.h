// Whether all of a function is on the lists of modelled.json. What is not goes to LLVM.
#pragma once

#include "exchange.h"
#include "parts.h"
#include "phase.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/Target/TargetMachine.h"
#include <map>

namespace optimal_alloc {

class Coverage : Subject {
public:
  using Class = const TargetRegisterClass *;

  Coverage(MachineFunction &MF, Phase Own, const json::Object &Lists) : Subject{MF}, Own(Own), Lists(Lists) {
    for (const json::Value &Entry : list(Lists, "targets"))
      if (isListed(*Entry.getAsObject(), "architectures", Architecture))
        Target = Entry.getAsObject();
    if (!Target)
      return;
    Orders.runOnMachineFunction(MF);
    for (Class RC : TRI.regclasses())
      if (RC->isAllocatable() && isListed(*Target, "classes", TRI.getRegClassName(RC)))
        Listed.push_back(RC);
  }

  std::optional<std::string> obstacle(const VirtRegMap &Assigned) {
    if (!Target)
      return "a target that is not modelled: " + Architecture.str();
    if (std::optional<std::string> Found = hiddenControlFlow())
      return Found;
    for (Register Reg : virtualsOf(Own, *this)) {
      std::string Name = TRI.getRegClassName(MRI.getRegClass(Reg));
      // Other code already depends on those, as the shapes of x86's tiles do.
      if (Assigned.hasPhys(Reg))
        return "registers that an earlier allocator has assigned: " + Name;
      bool MissesItsPhase = Own == Phase::Last && onlyFile('V')(TRI, MRI, Reg);
      if (MissesItsPhase || !carriedBytes(MRI.getRegClass(Reg)))
        return "a register class that is not modelled: " + Name;
      HasX87 |= Name == "RFP80";
    }
    for (MachineInstr *MI : instructionsOf(MF)) {
      StringRef Kind = kindOf(*MI), Opcode = TII.getName(MI->getOpcode());
      if (!isListed(Lists, "instructions", Kind))
        return ("a kind of instruction that is not modelled: " + Kind + (Kind == Opcode ? "" : ", " + Opcode.str())).str();
    }
    return std::nullopt;
  }

  // How much of a register the spills and copies of this class are sure to move, or 0 if it is not modelled.
  // It is modelled if a listed class has all of its registers, slots of its size, and types as wide.
  unsigned carriedBytes(Class RC) {
    auto [Known, IsNew] = Carried.try_emplace(RC);
    if (!IsNew || !RC->isAllocatable())
      return Known->second;
    for (Class Super : Listed)
      if (Super->hasSubClassEq(RC) && TRI.getSpillSize(*Super) == TRI.getSpillSize(*RC) && widestType(Super) >= widestType(RC) &&
          allocatesAllOf(Super, RC))
        Known->second = std::max(Known->second, widestType(Super));
    return Known->second;
  }

private:
  Phase Own;
  const json::Object &Lists, *Target = nullptr;
  StringRef Architecture = Triple::getArchTypeName(MF.getSubtarget().getTargetTriple().getArch());
  RegisterClassInfo Orders;
  std::vector<Class> Listed;
  std::map<Class, unsigned> Carried;
  bool HasX87 = false;

  // An entry that ends in `*` stands for all names that start as it does.
  static bool isListed(const json::Object &Object, StringRef Key, StringRef Name) {
    const json::Array *Entries = Object.getArray(Key);
    return Entries && any_of(*Entries, [&](const json::Value &Entry) {
             StringRef Pattern = *Entry.getAsString();
             return Pattern.consume_back("*") ? Name.starts_with(Pattern) : Name == Pattern;
           });
  }

  // Thumb-1's high registers are in the class of all, yet cannot be spilled.
  bool allocatesAllOf(Class Super, Class RC) {
    BitVector Offered(TRI.getNumRegs());
    for (MCPhysReg Reg : Orders.getOrder(Super))
      Offered.set(Reg);
    return all_of(Orders.getOrder(RC), [&](MCPhysReg Reg) { return Offered[Reg]; });
  }

  // A target promises to move a class's types, and not all of its slot: x86 stores 2 bytes of FR16X's 4.
  unsigned widestType(Class RC) {
    uint64_t Widest = 0;
    for (auto Type = TRI.legalclasstypes_begin(*RC); Type != TRI.legalclasstypes_end(*RC); ++Type) {
      if (MVT(*Type) == MVT::Untyped)
        return TRI.getSpillSize(*RC);
      Widest = std::max<uint64_t>(Widest, MVT(*Type).getStoreSize().getKnownMinValue());
    }
    return std::min<uint64_t>(Widest, TRI.getSpillSize(*RC));
  }

  // Ways into and out of the code that its edges do not show, or on which registers are lost.
  std::optional<std::string> hiddenControlFlow() {
    if (MF.exposesReturnsTwice())
      return "a call that returns twice";
    for (const Instruction &Source : instructions(MF.getFunction()))
      if (const auto *Call = dyn_cast<IntrinsicInst>(&Source)) {
        if (Call->getIntrinsicID() == Intrinsic::eh_sjlj_setjmp)
          return "a call that returns twice";
        if (is_contained({Intrinsic::eh_sjlj_longjmp, Intrinsic::eh_return_i32, Intrinsic::eh_return_i64, Intrinsic::eh_unwind_init},
                         Call->getIntrinsicID()))
          return "a jump to another function's frame";
      }
    for (MachineBasicBlock &Block : MF) {
      if (MF.hasEHFunclets() || (Block.isEHPad() && !isPlainPad(Block)) || !unwindsAtOneCall(Block))
        return "a kind of exception handling that is not modelled";
      if (Block.isInlineAsmBrIndirectTarget())
        return "asm goto";
    }
    return std::nullopt;
  }

  // The unwinder restores the callee-saved registers, and jumps to the label with the exception in others.
  bool isPlainPad(MachineBasicBlock &Block) {
    ExceptionHandling Kind = MF.getTarget().getMCAsmInfo()->getExceptionHandlingType();
    auto First = Block.getFirstNonDebugInstr();
    return Own == Phase::Last && (Kind == ExceptionHandling::DwarfCFI || Kind == ExceptionHandling::ARM) && First != Block.end() &&
           First->isEHLabel();
  }

  // Labels enclose what may unwind.
  bool unwindsAtOneCall(MachineBasicBlock &Block) {
    size_t Pads = count_if(Block.successors(), isPad);
    if (Pads == 0)
      return true;
    std::string Shape;
    for (MachineInstr &MI : drop_begin(Block, Block.isEHPad()))
      if (MI.isEHLabel() || MI.isCall())
        Shape += MI.isCall() ? (MI.isTerminator() ? 'T' : 'C') : 'L';
    return Pads == 1 && StringRef(Shape).ltrim('C') == "LCL";
  }

  StringRef kindOf(MachineInstr &MI) {
    StringRef Opcode = TII.getName(MI.getOpcode());
    size_t Masks = count_if(MI.operands(), [](MachineOperand &MO) { return MO.isRegMask(); });
    if (MI.isBundled())
      return "bundle";
    if (const json::Object *Special = Target->getObject("special"))
      for (const auto &Entry : *Special)
        if (isListed(*Special, Entry.first, Opcode))
          return Entry.first;
    if (HasX87 && upsetsX87Stack(MI))
      return "x87 operand that is undefined or in inline assembly";
    // Older versions have an opcode of the target's in place of INIT_UNDEF.
    if (!isTargetSpecificOpcode(MI.getOpcode()) && Opcode != "INIT_UNDEF")
      return isMarker(MI) ? "marker" : Opcode;
    if (Masks > (MI.isCall() ? 1 : 0))
      return "register mask outside a call";
    if (!MI.isTerminator())
      return MI.isCall() ? "call" : "ordinary";
    // Nothing is live after these, so what they clobber does not matter.
    if (MI.isReturn() && MI.getParent()->succ_empty())
      return MI.isCall() ? "tail call" : "return";
    if (MI.isCall())
      return "call that ends a block";
    if (any_of(MI.all_defs(), [&](MachineOperand &MO) { return isAllocatable(MO.getReg()); }))
      return "branch that writes a register";
    return MI.isIndirectBranch() ? "indirect branch" : "branch";
  }

  // A fence, a label, or a KILL that only keeps registers live.
  static bool isMarker(MachineInstr &MI) {
    if (MI.isInlineAsm() || MI.isCall() || MI.isTerminator())
      return false;
    return none_of(MI.operands(), [&](MachineOperand &MO) { return MO.isRegMask() || (MO.isReg() && (MO.isDef() || !MI.isKill())); });
  }

  bool isAllocatable(Register Reg) {
    return Reg.isVirtual() || (Reg && !MRI.isReserved(Reg) && any_of(Listed, [&](Class RC) { return RC->contains(Reg); }));
  }

  // The pass that turns x87's registers into a stack needs a def for every read, and has rules of its own for assembly.
  bool upsetsX87Stack(MachineInstr &MI) {
    return any_of(MI.operands(), [&](MachineOperand &MO) {
      if (!MO.isReg() || !MO.getReg() || !(MI.isInlineAsm() || MI.isImplicitDef() || MO.isUndef()))
        return false;
      return any_of(Listed, [&](Class RC) {
        bool IsMember = MO.getReg().isVirtual() ? MRI.getRegClass(MO.getReg()) == RC : RC->contains(MO.getReg());
        return IsMember && StringRef(TRI.getRegClassName(RC)) == "RFP80";
      });
    });
  }
};
} // namespace optimal_alloc
