#pragma once

#include <array>
#include <bit>
#include <string>

#include "tuner/emulator/fault.h"
#include "tuner/emulator/program.h"

namespace tctune::emulator {

template <typename T>
using PerLane = std::array<T, kLanes>;

// Loops over lanes vectorise when they test bits through this table.
inline constexpr PerLane<Mask> kLaneBit = [] {
  PerLane<Mask> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

constexpr bool has_lane(Mask mask, int lane) { return (mask & kLaneBit[lane]) != 0; }

template <typename Visit>
void for_each_lane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

// Calls visit with `value`, a power of two up to kMost, as a constant.
template <uint32_t kMost, typename Visit>
void with_constant(uint32_t value, Visit visit) {
  if constexpr (kMost > 1) {
    if (value < kMost) return with_constant<kMost / 2>(value, visit);
  }
  visit(std::integral_constant<uint32_t, kMost>());
}

// Thrown by a handler. The block's runner adds where it happened, and makes it a Fault.
struct LaneFault {
  FaultKind kind;
  int lane;
  std::string what;  // continues "thread (x, y, z) "
};

// Such as "(3, 1, 0)".
std::string format_index(Dim3 index);
// The index of the `flat`th thread of a block, or block of a grid.
Dim3 unflatten(int64_t flat, Dim3 size);

}  // namespace tctune::emulator
