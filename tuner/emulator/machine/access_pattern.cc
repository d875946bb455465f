#include "tuner/emulator/machine/access_pattern.h"

#include <algorithm>
#include <cstring>

namespace tctune::emulator {
namespace {

bool lanes_pair_up(const AccessPattern& pattern, int distance) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const int other = lane ^ distance;
    const bool both = has_lane(pattern.mask, lane) && has_lane(pattern.mask, other);
    if (both && pattern.offsets[lane] != pattern.offsets[other]) return false;
  }
  return true;
}

// A unit is what one lane moves, at least a word. Units 128 bytes apart share their banks.
int count_passes(const AccessPattern& pattern, Mask lanes, uint32_t unit_bytes) {
  PerLane<uint8_t> depth{};
  PerLane<PerLane<uint32_t>> queues;
  for_each_lane(lanes, [&](int lane) {
    const uint32_t unit = pattern.offsets[lane] & -unit_bytes;
    const uint32_t bank = unit / 4 % 32;
    uint32_t* end = queues[bank].data() + depth[bank];
    if (std::find(queues[bank].data(), end, unit) != end) return;
    *end = unit;
    ++depth[bank];
  });
  return std::ranges::max(depth);
}

Wavefronts count_wavefronts(const AccessPattern& pattern, bool paired) {
  const uint32_t unit_bytes = std::max(pattern.size, 4U);
  const int group = (paired ? 256 : 128) / unit_bytes;
  Wavefronts total;
  for (int first = 0; first < kLanes; first += group) {
    const Mask lanes = pattern.mask & (kAllLanes >> (kLanes - group) << first);
    total.ideal += lanes != 0;
    total.actual += count_passes(pattern, lanes, unit_bytes);
  }
  return total;
}

void find_pieces(AccessPattern& pattern, int32_t granule_bytes) {
  std::vector<std::pair<int32_t, int32_t>> touches;  // a granule and a lane
  touches.reserve(kLanes * pattern.size / granule_bytes);
  for_each_lane(pattern.mask, [&](int lane) {
    for (uint32_t part = 0; part < pattern.size / granule_bytes; ++part) {
      touches.emplace_back(pattern.offsets[lane] / granule_bytes + part, lane);
    }
  });
  std::sort(touches.begin(), touches.end());
  size_t count = 0;
  for (const auto& touch : touches) {
    if (count > 0 && touches[count - 1].first == touch.first) {
      touches[count - 1].second |= kManyLanes;
      pattern.overlaps = true;
    } else {
      touches[count++] = touch;
    }
  }
  for (size_t next = 0; next < count;) {
    const auto* from = &touches[next];
    if (next + 3 < count && from[3].first == from[0].first + 3) {
      pattern.fours.push_back(
          {FourWords{from[0].second, from[1].second, from[2].second, from[3].second}, from->first});
      next += 4;
    } else {
      pattern.singles.push_back({from->second, from->first});
      ++next;
    }
  }
}

void complete(AccessPattern& pattern, uint32_t granule_bytes) {
  pattern.lowest = std::ranges::min(pattern.offsets);
  pattern.highest = std::ranges::max(pattern.offsets);
  for (const int32_t offset : pattern.offsets)
    pattern.aligned &= (offset & (pattern.size - 1)) == 0;
  find_pieces(pattern, granule_bytes);
  pattern.separate = count_wavefronts(pattern, false);
  const bool pairs = pattern.size > 4 && (lanes_pair_up(pattern, 1) || lanes_pair_up(pattern, 2));
  pattern.paired = pairs ? count_wavefronts(pattern, true) : pattern.separate;
}

}  // namespace

const AccessPattern& PatternCache::find(const SharedAccess& access, uint32_t& base) {
  const uint32_t start =
      access.addresses[std::countr_zero(access.mask)] & -std::max(access.size, 4U);
  base = start;
  PerLane<int32_t> offsets;
  for (int lane = 0; lane < kLanes; ++lane) offsets[lane] = access.addresses[lane] - start;
  for_each_lane(~access.mask, [&](int lane) { offsets[lane] = 0; });

  uint64_t sum = access.mask + access.size;
  _Pragma("GCC unroll 16") for (int lane = 0; lane < kLanes; lane += 2) {
    uint64_t pair = 0;
    std::memcpy(&pair, &offsets[lane], sizeof(pair));
    sum = 9 * sum + pair;
  }
  const uint64_t hash = sum * 0x9e3779b97f4a7c15 >> 54;
  std::unique_ptr<AccessPattern>& pattern = patterns_[hash];
  if (!pattern || pattern->mask != access.mask || pattern->size != access.size ||
      pattern->offsets != offsets) {
    pattern = std::make_unique<AccessPattern>(AccessPattern{offsets, access.mask, access.size});
    complete(*pattern, granule_bytes_);
  }
  return *pattern;
}

}  // namespace tctune::emulator
