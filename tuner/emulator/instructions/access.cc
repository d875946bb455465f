#include "tuner/emulator/instructions/access.h"

namespace tctune::emulator {

Space take_access_space(Decoder& decoder) {
  decoder.ignore({"L1::", "L2::"});
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  constexpr std::array kSpaces = {Space::kGeneric, Space::kGlobal, Space::kShared,
                                  Space::kShared,  Space::kLocal,  Space::kConst,
                                  Space::kParam,   Space::kParam,  Space::kParam};
  return kSpaces[1 + decoder.take_any({"global", "shared", "shared::cta", "local", "const", "param",
                                       "param::entry", "param::func"})];
}

bool take_ordering(Decoder& decoder) {
  decoder.take("weak");
  decoder.take_any({"cta", "gpu", "sys"});
  return decoder.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0;
}

Mode take_elements(Decoder& decoder) {
  const auto count = static_cast<uint8_t>(1 << (1 + decoder.take_any({"v2", "v4", "v8"})));
  const Type type = decoder.take_type();
  decoder.require(type != Type::kPred && bytes_of(type) * count <= 32);
  return {.type = type, .count = count};
}

Mask lanes_in_window(const PerLane<uint64_t>& addresses, Mask mask, uint64_t window,
                     PerLane<uint32_t>& offsets) {
  Mask inside = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    offsets[lane] = addresses[lane];
    inside |= addresses[lane] >> 32 == window >> 32 ? kLaneBit[lane] : 0;
  }
  return inside & mask;
}

void locate_local(Warp& warp, const PerLane<uint32_t>& addresses, Mask mask, uint32_t size,
                  Direction direction, Places& places) {
  const uint32_t frame = warp.block->frame_bytes;
  for_each_lane(mask, [&](int lane) {
    const uint32_t address = addresses[lane];
    const bool outside = uint64_t{address} + size > frame;
    if (outside || (address & (size - 1)) != 0) {
      throw LaneFault{outside ? FaultKind::kOutOfBounds : FaultKind::kMisaligned, lane,
                      (direction == kRead ? "reads " : "writes ") + std::to_string(size) +
                          " bytes at offset " + std::to_string(static_cast<int32_t>(address)) +
                          " of its local memory (" + std::to_string(frame) + " bytes), which is " +
                          (outside ? "out of bounds" : "misaligned")};
    }
    places[lane] = warp.frames.data() + size_t{frame} * lane + address;
  });
}

void require_whole_warp(Mask mask) {
  if (mask == kAllLanes) return;
  throw LaneFault{FaultKind::kBarrier, std::countr_zero(mask),
                  "executes a matrix instruction without lane " +
                      std::to_string(std::countr_one(mask)) + ", though it needs the whole warp"};
}

}  // namespace tctune::emulator
