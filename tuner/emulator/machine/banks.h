#pragma once

#include "tuner/emulator/machine/lanes.h"

namespace tctune::emulator {

struct Wavefronts {
  int64_t actual = 0;
  int64_t ideal = 0;  // without bank conflicts
};

// Counts the passes through the 32 four-byte banks that one access of `size` bytes a lane needs.
// A pass moves 128 bytes, so 8-byte accesses go by half warp and 16-byte ones by quarter warp.
// Lanes that ask for the same bytes share them. With `may_pair`, as for plain loads, two such
// groups go together when every lane asks for the same as its neighbour.
void count_wavefronts(const PerLane<uint32_t>& addresses, Mask mask, uint32_t size, bool may_pair,
                      Wavefronts& total);

}  // namespace tctune::emulator
