// Tells LLVM's tracking of source variables where each virtual register has gone.
//
// That follows virtual registers to the rewriter, which asks where each was assigned. So each is split into one for every
// place that it stays in. Those have a live interval and an assignment, but no instruction names them.
#pragma once

#include "exchange.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include <map>

namespace optimal_alloc {

class VariableTracker {
public:
  // A register, or else a frame index.
  using Place = std::pair<unsigned, int>;

  // From `At` on, the register is in the place, or nowhere. A block's calls come in order.
  void move(unsigned Virtual, std::optional<Place> To, SlotIndex At) {
    if (auto Old = Open.find(Virtual); Old != Open.end()) {
      auto [From, Start] = Old->second;
      if (Start < At)
        Stays[Virtual][From].emplace_back(Start, At);
      At = std::max(At, Start);
      Open.erase(Old);
    }
    if (To)
      Open.try_emplace(Virtual, *To, At);
  }

  void endBlock(SlotIndex End) {
    while (!Open.empty())
      move(Open.begin()->first, std::nullopt, End);
  }

  void apply(MachineRegisterInfo &MRI, LiveIntervals &Intervals, VirtRegMap &Assigned, LiveDebugVariables &Variables) {
    for (auto &[Virtual, Places] : Stays) {
      Register Old = Register::index2VirtReg(Virtual);
      std::vector<Register> Pieces;
      for (auto &[Own, Spans] : Places) {
        Register New = Pieces.emplace_back(MRI.createVirtualRegister(MRI.getRegClass(Old)));
        LiveInterval &Interval = Intervals.createEmptyInterval(New);
        llvm::sort(Spans);
        for (auto [Start, End] : Spans)
          Interval.addSegment({Start, End, Interval.getNextValue(Start, Intervals.getVNInfoAllocator())});
        Assigned.grow();
        if (Own.first)
          Assigned.assignVirt2Phys(New, Own.first);
        else
          Assigned.assignVirt2StackSlot(New, Own.second);
      }
      Variables.splitRegister(Old, Pieces, Intervals);
      for (Register New : Pieces)
        Intervals.removeInterval(New);
    }
  }

private:
  std::map<unsigned, std::pair<Place, SlotIndex>> Open;
  std::map<unsigned, std::map<Place, std::vector<std::pair<SlotIndex, SlotIndex>>>> Stays;
};
} // namespace optimal_alloc
