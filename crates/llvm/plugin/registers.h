// Describes the registers and classes that a function touches.
#pragma once

#include "coverage.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/Support/JSON.h"
#include <map>
#include <set>

namespace optimal_alloc {

class RegisterTable : Subject {
public:
  using Class = const TargetRegisterClass *;

  RegisterTable(MachineFunction &MF, Phase Own, Coverage &Modelled) : Subject{MF}, Own(Own), Modelled(Modelled) {
    Orders.runOnMachineFunction(MF);
  }

  // The sub-registers that a tuple consists of. Empty for a register that one instruction copies.
  const std::vector<unsigned> &lanes(Class RC) {
    if (auto Known = Lanes.find(RC); Known != Lanes.end())
      return Known->second;
    std::vector<unsigned> Found;
    if (isTuple(RC)) {
      std::vector<unsigned> Indices;
      for (unsigned Index = 1; Index < TRI.getNumSubRegIndices(); ++Index)
        if (TRI.getSubReg(sample(RC), Index) && (Own != Phase::Last || TRI.getSubClassWithSubReg(RC, Index) == RC) &&
            !isTuple(partClass(RC, Index)))
          Indices.push_back(Index);
      llvm::stable_sort(Indices, [&](unsigned A, unsigned B) { return TRI.getSubRegIdxSize(A) > TRI.getSubRegIdxSize(B); });
      LaneBitmask Covered;
      for (unsigned Index : Indices)
        if ((Covered & TRI.getSubRegIndexLaneMask(Index)).none()) {
          Covered |= TRI.getSubRegIndexLaneMask(Index);
          Found.push_back(Index);
        }
      // Indices are numbered by name, which is their order where the target states no offsets.
      llvm::sort(Found, [&](unsigned A, unsigned B) {
        return std::pair(TRI.getSubRegIdxOffset(A), A) < std::pair(TRI.getSubRegIdxOffset(B), B);
      });
    }
    return Lanes[RC] = Found;
  }

  // The largest class of registers like these.
  Class family(Class RC) {
    auto [Known, IsNew] = Families.try_emplace(RC, RC);
    if (!IsNew)
      return Known->second;
    Class Best = RC;
    for (Class Super : TRI.regclasses())
      if (Super->hasSubClass(RC) && isLike(Super, RC) &&
          std::pair(members(Super).size(), -int(Super->getNumRegs())) > std::pair(members(Best).size(), -int(Best->getNumRegs())))
        Best = Super;
    return Families[RC] = Best;
  }

  bool isLike(Class A, Class B) {
    if (TRI.getSpillSize(*A) != TRI.getSpillSize(*B) || Modelled.carriedBytes(A) != Modelled.carriedBytes(B))
      return false;
    return Own == Phase::Gpu ? filesOf(A) == filesOf(B) : overlapsItself(A) == overlapsItself(B);
  }

  // What may be a vector or an accumulator is a vector.
  Class classOf(Register Virtual) {
    Class Given = MRI.getRegClass(Virtual);
    if (Own == Phase::Gpu && filesOf(Given).size() > 1)
      for (Class RC : TRI.regclasses())
        if (RC->isAllocatable() && Given->hasSubClass(RC) && filesOf(RC) == "V")
          return RC;
    return Given;
  }

  Class familyOf(MCRegister Reg) {
    Class Best = nullptr;
    for (Class RC : TRI.regclasses())
      if (RC->contains(Reg) && (!Best || Best->hasSubClass(RC)) && Modelled.carriedBytes(RC) &&
          (Own != Phase::Gpu || filesOf(RC).size() == 1))
        Best = RC;
    return Best ? family(Best) : nullptr;
  }

  Class partClass(Class RC, unsigned Index) { return familyOf(TRI.getSubReg(sample(RC), Index)); }

  MCRegister sample(Class RC) { return members(RC).empty() ? MCRegister(RC->getRegister(0)) : MCRegister(members(RC)[0]); }

  // Adds the class to the table, and returns its key.
  unsigned use(Class RC) {
    if (Classes.insert(RC->getID()).second) {
      use(family(RC));
      for (unsigned Index : lanes(RC))
        use(partClass(RC, Index));
      for (MCPhysReg Reg : members(RC))
        if (lanes(RC).empty())
          use(MCRegister(Reg));
        else
          Registers.insert(Reg);
    }
    return RC->getID();
  }

  unsigned use(MCRegister Reg) {
    for (MCPhysReg Part : TRI.subregs_inclusive(Reg))
      Registers.insert(Part);
    return Reg.id();
  }

  // Whether allocating the classes in the table could touch this register.
  bool isContested(MCRegister Reg) {
    return any_of(TRI.subregs_inclusive(Reg), [&](MCPhysReg Part) { return !MRI.isReserved(Part) && Registers.count(Part); });
  }

  // A fixed operand brings its family, which may make other fixed operands contested.
  void useFixedRegisters() {
    for (size_t Known = 0; Known != Registers.size();) {
      Known = Registers.size();
      for (MachineInstr *MI : instructionsOf(MF))
        for (MachineOperand &MO : MI->operands())
          if (MO.isReg() && MO.getReg().isPhysical() && isContested(MO.getReg()))
            if (Class RC = familyOf(MO.getReg()))
              use(RC);
    }
  }

  // The tuples that one instruction copies.
  json::Array useGroups() {
    std::vector<StringRef> Names;
    if (Own == Phase::Vectors)
      Names = {"VRM2", "VRM4", "VRM8"};
    else if (Own == Phase::Gpu)
      Names = {"SGPR_64", AlignsTuples ? "VReg_64_Align2" : ""};
    json::Array Groups;
    for (StringRef Name : Names)
      if (Class RC = named(Name); RC && hasTupleOf(RC))
        Groups.push_back(use(RC));
    return Groups;
  }

  // A class whose values may wait in the registers of others, and then those.
  json::Array useRefuge() {
    Class Home = named(Own == Phase::Gpu ? "VGPR_32" : "VK16"), Refuge = named(Own == Phase::Gpu ? "AGPR_32" : "GR32");
    if (!Home || !Refuge || members(Refuge).empty() || (Own == Phase::Gpu && !AlignsTuples) || !isContested(sample(Home)))
      return {};
    json::Array All{use(Home), use(Refuge)};
    if (Class Vectors = named("VR128X"); Vectors && MF.getSubtarget().checkFeatures("+avx512bw,+avx512vl"))
      All.push_back(use(family(Vectors)));
    return All;
  }

  // The accumulators that may stand for vectors of this class, in an operand that allows these registers.
  Class accumulatorsFor(Class Vectors, Class Allowed) {
    if (!AlignsTuples || !Allowed || filesOf(Vectors) != "V" || filesOf(Allowed) != "VA")
      return nullptr;
    Class Best = nullptr;
    for (Class RC : TRI.regclasses())
      if (Allowed->hasSubClassEq(RC) && filesOf(RC) == "A" && Modelled.carriedBytes(RC) && members(RC).size() > (Best ? members(Best).size() : 0))
        Best = RC;
    return Best;
  }

  json::Array preservedBy(const uint32_t *Mask) {
    json::Array Preserved;
    for (unsigned Reg : Registers)
      if (!MachineOperand::clobbersPhysReg(Mask, Reg))
        Preserved.push_back(Reg);
    return Preserved;
  }

  json::Object describeClasses() {
    json::Object Table;
    for (unsigned Key : Classes) {
      Class RC = TRI.getRegClass(Key);
      json::Array Parts;
      for (unsigned Index : lanes(RC))
        Parts.push_back(json::Object{{"part", Index}, {"class", partClass(RC, Index)->getID()}});
      Table[std::to_string(Key)] = json::Object{
          {"name", TRI.getRegClassName(RC)}, {"bytes", Modelled.carriedBytes(RC)}, {"family", family(RC)->getID()},
          {"members", json::Array(members(RC))}, {"lanes", std::move(Parts)}};
    }
    return Table;
  }

  json::Object describeRegisters() {
    std::set<unsigned> Saved;
    for (const MCPhysReg *Reg = MRI.getCalleeSavedRegs(); Reg && *Reg; ++Reg)
      Saved.insert(*Reg);
    json::Object Table;
    for (unsigned Reg : Registers) {
      json::Array Parts;
      for (MCSubRegIndexIterator Part(Reg, &TRI); Part.isValid(); ++Part) {
        unsigned Index = Part.getSubRegIndex();
        if (Registers.count(Part.getSubReg()))
          Parts.push_back(json::Object{{"index", Index}, {"register", unsigned(Part.getSubReg())},
                                       {"offset", TRI.getSubRegIdxOffset(Index)}, {"bits", TRI.getSubRegIdxSize(Index)}});
      }
      bool IsSaved = any_of(TRI.superregs_inclusive(Reg), [&](MCPhysReg Whole) { return Saved.count(Whole); });
      // A GPU's encoding has the file in its upper bits.
      unsigned Encoding = TRI.getEncodingValue(Reg) & (Own == Phase::Gpu ? 0xff : ~0u);
      Table[std::to_string(Reg)] = json::Object{
          {"name", TRI.getName(Reg)}, {"encoding", Encoding}, {"parts", std::move(Parts)}, {"saved", IsSaved}};
    }
    return Table;
  }

private:
  Phase Own;
  Coverage &Modelled;
  bool AlignsTuples = Own == Phase::Gpu && MF.getSubtarget().checkFeatures("+gfx90a-insts");
  RegisterClassInfo Orders;
  std::set<unsigned> Classes, Registers;
  std::map<Class, std::vector<unsigned>> Lanes;
  std::map<Class, std::vector<MCPhysReg>> Members;
  std::map<Class, std::string> Files;
  std::map<Class, Class> Families;

  Class named(StringRef Name) {
    auto Found = find_if(TRI.regclasses(), [&](Class RC) { return Name == TRI.getRegClassName(RC); });
    return Found == TRI.regclasses().end() ? nullptr : *Found;
  }

  // Whether the function has a tuple of the same file, and at least as wide.
  bool hasTupleOf(Class Group) {
    return any_of(virtualsOf(Own, *this), [&](Register Reg) {
      Class RC = classOf(Reg);
      return TRI.getSpillSize(*RC) >= TRI.getSpillSize(*Group) && filesOf(RC) == filesOf(Group);
    });
  }

  ArrayRef<MCPhysReg> members(Class RC) {
    auto [Known, IsNew] = Members.try_emplace(RC);
    if (IsNew && RC->isAllocatable())
      for (MCPhysReg Reg : Orders.getOrder(RC))
        if (!isOddPair(Reg) && (!AlignsTuples || fileOf(TRI, Reg) == 'S' || !isTuple(RC) || TRI.getEncodingValue(Reg) % 2 == 0))
          Known->second.push_back(Reg);
    return Known->second;
  }

  // AVR's MOVW cannot copy these. Without them, a pair is one value.
  bool isOddPair(MCRegister Reg) {
    if (MF.getSubtarget().getTargetTriple().getArch() != Triple::avr)
      return false;
    for (MCSubRegIndexIterator Part(Reg, &TRI); Part.isValid(); ++Part)
      if (TRI.getSubRegIdxOffset(Part.getSubRegIndex()) == 0)
        return TRI.getEncodingValue(Part.getSubReg()) % 2;
    return false;
  }

  const std::string &filesOf(Class RC) {
    auto [Known, IsNew] = Files.try_emplace(RC);
    for (char File : StringRef(IsNew ? "SVA" : ""))
      if (any_of(*RC, [&](MCPhysReg Reg) { return fileOf(TRI, Reg) == File; }))
        Known->second += File;
    return Known->second;
  }

  bool overlapsItself(Class RC) {
    BitVector Taken(TRI.getNumRegUnits());
    for (MCPhysReg Reg : make_filter_range(*RC, [&](MCPhysReg Reg) { return !isOddPair(Reg); }))
      for (MCRegUnit Unit : TRI.regunits(Reg)) {
        if (Taken[unsigned(Unit)])
          return true;
        Taken.set(unsigned(Unit));
      }
    return false;
  }

  bool isTuple(Class RC) {
    // A RISC-V vector's size counts as its smallest, 8 bytes.
    if (RC && Own != Phase::Last)
      return TRI.getSpillSize(*RC) > (Own == Phase::Gpu ? 4 : 8);
    if (!RC || overlapsItself(RC))
      return true;
    if (!RC->HasDisjunctSubRegs || !RC->CoveredBySubRegs || members(family(RC)).size() < 2)
      return false;
    ArrayRef<MCPhysReg> Pair = members(family(RC));
    MachineBasicBlock *Scratch = MF.CreateMachineBasicBlock();
    MF.push_back(Scratch);
    // A target may read the instruction that it inserts before.
    MachineInstr *Anchor = BuildMI(Scratch, DebugLoc(), TII.get(TargetOpcode::KILL));
    TII.copyPhysReg(*Scratch, Anchor, DebugLoc(), Pair[0], Pair[1], false);
    bool TakesSeveral = Scratch->size() > 2;
    Scratch->eraseFromParent();
    return TakesSeveral;
  }
};
} // namespace optimal_alloc
