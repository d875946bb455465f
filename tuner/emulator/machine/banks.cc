#include "tuner/emulator/machine/banks.h"

#include <algorithm>

namespace tctune::emulator {
namespace {

bool lanes_pair_up(const PerLane<uint32_t>& addresses, Mask mask, int distance) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const int other = lane ^ distance;
    if (addresses[lane] != addresses[other] && has_lane(mask, lane) && has_lane(mask, other)) {
      return false;
    }
  }
  return true;
}

// A unit is what one lane moves, at least a word. Units that are `columns` apart share banks.
int count_passes(const PerLane<uint32_t>& units, Mask lanes, uint32_t columns) {
  PerLane<uint32_t> owner;
  for_each_lane(lanes, [&](int lane) { owner[units[lane] & (columns - 1)] = units[lane]; });
  uint32_t conflicts = 0;
  for_each_lane(lanes,
                [&](int lane) { conflicts |= owner[units[lane] & (columns - 1)] ^ units[lane]; });
  if (conflicts == 0) return 1;

  PerLane<uint8_t> depth{};
  PerLane<PerLane<uint32_t>> queues;
  for_each_lane(lanes, [&](int lane) {
    const uint32_t column = units[lane] & (columns - 1);
    uint32_t* end = queues[column].data() + depth[column];
    if (std::find(queues[column].data(), end, units[lane]) != end) return;
    *end = units[lane];
    ++depth[column];
  });
  return std::ranges::max(depth);
}

}  // namespace

void count_wavefronts(const PerLane<uint32_t>& addresses, Mask mask, uint32_t size, bool may_pair,
                      Wavefronts& total) {
  const int shift = std::countr_zero(std::max(size, 4U));
  const uint32_t columns = 128 >> shift;
  PerLane<uint32_t> units;
  for (int lane = 0; lane < kLanes; ++lane) units[lane] = addresses[lane] >> shift;
  const bool paired = may_pair && size > 4 &&
                      (lanes_pair_up(addresses, mask, 1) || lanes_pair_up(addresses, mask, 2));
  const int group = paired ? 2 * columns : columns;
  for (int first = 0; first < kLanes; first += group) {
    const Mask lanes = mask & (kAllLanes >> (kLanes - group) << first);
    if (lanes == 0) continue;
    ++total.ideal;
    total.actual += count_passes(units, lanes, columns);
  }
}

}  // namespace tctune::emulator
