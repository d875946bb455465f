#pragma once

#include "tuner/emulator/instructions/instructions.h"
#include "tuner/emulator/instructions/lanewise.h"

// What the instructions that touch memory share.
namespace tctune::emulator {

// Takes the state space, which is generic if none is named, and the hints for caches.
Space take_access_space(Decoder& decoder);
// Takes .volatile, or an ordering and a scope. Returns whether the access is strong.
bool take_ordering(Decoder& decoder);
// Takes .v2 and its kin, and the type.
Mode take_elements(Decoder& decoder);

template <typename W>
PerLane<W> addresses_at(const Warp& warp, Slot base, int64_t offset) {
  const PerLane<W>& bases = warp.lanes<W>(base);
  PerLane<W> addresses;
  for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = bases[lane] + static_cast<W>(offset);
  return addresses;
}

// The lanes of `mask` whose generic address lies in `window`, and the low halves of all addresses.
Mask lanes_in_window(const PerLane<uint64_t>& addresses, Mask mask, uint64_t window,
                     PerLane<uint32_t>& offsets);

// Checks accesses to the threads' own frames. Throws LaneFault.
void locate_local(Warp& warp, const PerLane<uint32_t>& addresses, Mask mask, uint32_t size,
                  Direction direction, Places& places);

// For an instruction that every lane of the warp must execute together.
void require_whole_warp(Mask mask);

}  // namespace tctune::emulator
