// Takes the place of the assembler, and measures one function's code.
#pragma once

#include "weights.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCExpr.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCSection.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
#include "llvm/Target/TargetMachine.h"

namespace optimal_alloc {

class Meter : public MCStreamer {
public:
  explicit Meter(MachineFunction &MF) : MCStreamer(MF.getContext()), MF(MF), Current(&MF.front()) {
    const TargetMachine &Machine = MF.getTarget();
    Encoder.reset(Machine.getTarget().createMCCodeEmitter(*Machine.getMCInstrInfo(), MF.getContext()));
    Machine.getTarget().createNullTargetStreamer(*this);
    for (MachineBasicBlock &Block : MF) {
      Block.setLabelMustBeEmitted();
      Blocks[Block.getSymbol()] = &Block;
    }
  }

  void emitLabel(MCSymbol *Symbol, SMLoc At) override {
    MCStreamer::emitLabel(Symbol, At);
    if (MachineBasicBlock *Block = Blocks.lookup(Symbol)) {
      Current = Block;
      Starts[Symbol] = Pieces.size();
    }
  }

  void emitInstruction(const MCInst &Instruction, const MCSubtargetInfo &Features) override {
    SmallVector<char> Code;
    SmallVector<MCFixup> Fixups;
    Encoder->encodeInstruction(Instruction, Code, Fixups, Features);
    Piece Own{Current, unsigned(Code.size())};
    const MCInstrDesc &Description = MF.getTarget().getMCInstrInfo()->get(Instruction.getOpcode());
    // The assembler lengthens these where they do not reach. ARM's are settled by now.
    if (Description.isBranch() && Code.size() == 2 && (System.isX86() || System.isRISCV()))
      for (const MCOperand &Operand : Instruction)
        if (const auto *Label = Operand.isExpr() ? dyn_cast<MCSymbolRefExpr>(Operand.getExpr()) : nullptr) {
          Own.Destination = &Label->getSymbol();
          Own.Reach = System.isX86() ? 128 : Description.isBarrier() ? 2048 : 256;
          Own.LongBytes = !System.isX86() ? 4 : Description.isBarrier() ? 5 : 6;
        }
    Own.Instructions = !Code.empty();
    Pieces.push_back(Own);
    FallsThrough = !Description.isBarrier();
  }

  void emitCodeAlignment(Align Alignment, const MCSubtargetInfo *, unsigned) override {
    if (!Pieces.empty())
      Pieces.push_back({FallsThrough ? Current : nullptr, 0, 0, unsigned(Alignment.value())});
  }

  // Constants and jump tables may lie among the code.
  void emitBytes(StringRef Data) override { addData(Data.size()); }
  void emitValueImpl(const MCExpr *, unsigned Size, SMLoc) override { addData(Size); }

  bool emitSymbolAttribute(MCSymbol *, MCSymbolAttr) override { return true; }
  void emitCommonSymbol(MCSymbol *, uint64_t, Align) override {}
  void emitZerofill(MCSection *, MCSymbol *, uint64_t, Align, SMLoc) override {}
  void emitRawTextImpl(StringRef) override {}
  void beginCOFFSymbolDef(const MCSymbol *) override {}
  void emitCOFFSymbolStorageClass(int) override {}
  void emitCOFFSymbolType(int) override {}
  void endCOFFSymbolDef() override {}

  // The counts are for one call, under each weighting. This changes the branches' probabilities.
  json::Value describe() {
    unsigned Bytes = layOut();
    json::Array Instructions, Accesses;
    for (Weights &Of : weightings(MF)) {
      double Executed = 0, Accessed = 0;
      for (const Piece &Own : Pieces)
        Executed += Own.Instructions * Of.lookup(Own.Block);
      for (MachineBasicBlock &Block : MF)
        Accessed += count_if(Block.instrs(), accessesMemory) * Of.lookup(&Block);
      Instructions.push_back(Executed);
      Accesses.push_back(Accessed);
    }
    return json::Object{{"bytes", Bytes},
                        {"frame", MF.getFrameInfo().getStackSize()},
                        {"instructions", std::move(Instructions)},
                        {"accesses", std::move(Accesses)}};
  }

private:
  // An instruction, data or padding.
  struct Piece {
    // None if it never runs.
    MachineBasicBlock *Block;
    unsigned Bytes, Instructions = 0, Alignment = 0;
    const MCSymbol *Destination = nullptr;
    unsigned Reach = 0, LongBytes = 0;
  };
  static constexpr unsigned LongestX86Nop = 10, NopBytes = 4;

  MachineFunction &MF;
  const Triple &System = MF.getTarget().getTargetTriple();
  std::unique_ptr<MCCodeEmitter> Encoder;
  DenseMap<const MCSymbol *, MachineBasicBlock *> Blocks;
  DenseMap<const MCSymbol *, size_t> Starts;
  std::vector<Piece> Pieces;
  MachineBasicBlock *Current;
  bool FallsThrough = true;

  static bool accessesMemory(const MachineInstr &MI) {
    bool IsPop = MI.getFlag(MachineInstr::FrameDestroy);
    return !MI.isBundle() && !MI.isInlineAsm() && MI.mayLoadOrStore(MachineInstr::IgnoreBundle) && (IsPop || !MI.isReturn());
  }

  void addData(unsigned Size) {
    if (getCurrentSectionOnly() == MF.getSection())
      Pieces.push_back({nullptr, Size});
  }

  // Sizes the padding and the branches, and returns the total.
  unsigned layOut() {
    std::vector<int64_t> Offsets(Pieces.size() + 1);
    for (bool HasGrown = true; std::exchange(HasGrown, false);) {
      for (auto [Index, Own] : enumerate(Pieces)) {
        if (Own.Alignment) {
          Own.Bytes = offsetToAlignment(Offsets[Index], Align(Own.Alignment));
          Own.Instructions = divideCeil(Own.Bytes, System.isX86() ? LongestX86Nop : NopBytes);
        }
        Offsets[Index + 1] = Offsets[Index] + Own.Bytes;
      }
      for (auto [Index, Own] : enumerate(Pieces)) {
        auto Start = Starts.find(Own.Destination);
        if (Own.Bytes < Own.LongBytes && (Start == Starts.end() || std::abs(Offsets[Start->second] - Offsets[Index + 1]) >= Own.Reach)) {
          Own.Bytes = Own.LongBytes;
          HasGrown = true;
        }
      }
    }
    return Offsets.back();
  }
};
} // namespace optimal_alloc
