// atom and red.
#include <algorithm>
#include <cstring>
#include <mutex>

#include "tuner/emulator/instructions/access.h"
#include "tuner/emulator/instructions/half.h"

namespace tctune::emulator {
namespace {

enum Update : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kExchange, kCompareAndSwap, kInc, kDec };

uint64_t update_float(uint64_t old, uint64_t operand, const Mode& mode) {
  const auto part = [&](int shift) {
    const double a = float_value(old >> shift, mode.type, mode.flush);
    const double b = float_value(operand >> shift, mode.type, mode.flush);
    const double result = mode.variant == kAdd   ? a + b
                          : mode.variant == kMin ? std::fmin(a, b)
                                                 : std::fmax(a, b);
    return float_bits(result, mode.type, mode) << shift;
  };
  return is_packed(mode.type) ? part(0) | part(16) : part(0);
}

uint64_t update(uint64_t old, uint64_t operand, uint64_t replacement, const Mode& mode) {
  if (is_float(mode.type) && mode.variant <= kMax) return update_float(old, operand, mode);
  const __int128_t a = integer_value(old, mode.type);
  const __int128_t b = integer_value(operand, mode.type);
  // clang-format off
  switch (mode.variant) {
    case kAdd: return a + b;
    case kMin: return a < b ? a : b;
    case kMax: return a < b ? b : a;
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kCompareAndSwap: return a == b ? replacement : old;
    case kInc: return a >= b ? 0 : a + 1;
    case kDec: return a == 0 || a > b ? b : a - 1;
    default: return operand;
  }
  // clang-format on
}

int busiest_bank(const PerLane<uint32_t>& addresses, Mask mask) {
  PerLane<int> lanes{};
  for_each_lane(mask, [&](int lane) { ++lanes[addresses[lane] / 4 % 32]; });
  return std::ranges::max(lanes);
}

// Slots: the old value, the address, the operand and the replacement.
template <typename W>
class Atomic {
 public:
  Atomic(Warp& warp, const Instruction& instruction)
      : warp_(warp), instruction_(instruction), size_(bytes_of(instruction.mode.type)) {}

  // Lane by lane, since several may name the same place.
  void in_shared(const PerLane<uint32_t>& addresses, Mask mask) {
    SharedMemory& shared = warp_.block->shared;
    SharedAccess access{addresses, 0, warp_.index, size_, true};
    std::array<std::byte, kLanes * sizeof(W)> packed;
    for_each_lane(mask, [&](int lane) {
      access.mask = kLaneBit[lane];
      shared.read(access, {});
      std::memcpy(&packed[lane * size_], shared.at(addresses[lane]), size_);
      apply(&packed[lane * size_], lane);
      shared.write(access, packed.data());
    });
    // Updates of one place take turns, so nothing is shared as it is in a load.
    if (mask != 0) shared.count({busiest_bank(addresses, mask), 1});
  }

  void in_global(const PerLane<uint64_t>& addresses, Mask mask) {
    Places places;
    warp_.block->global.locate(addresses, mask, size_, size_, kWrite, places);
    warp_.block->atomic_operations += std::popcount(mask);
    // A lock, because the host's copy of a buffer need not be aligned for the host's atomics.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    for_each_lane(mask, [&](int lane) { apply(places[lane], lane); });
  }

 private:
  void apply(std::byte* place, int lane) {
    const auto& slots = instruction_.slots;
    W old = 0;
    std::memcpy(&old, place, size_);
    const W next = update(old, warp_.lanes<W>(slots[2])[lane], warp_.lanes<W>(slots[3])[lane],
                          instruction_.mode);
    // A failed compare-and-swap must not undo another thread's plain store.
    if (next != old) std::memcpy(place, &next, size_);
    warp_.lanes<W>(slots[0])[lane] = old;
  }

  Warp& warp_;
  const Instruction& instruction_;
  uint32_t size_;
};

template <typename W, bool kShared>
void update_atomically(Warp& warp, const Instruction& instruction, Mask mask) {
  Atomic<W> atomic(warp, instruction);
  ++warp.block->polls;
  const Slot base = instruction.slots[1];
  if (kShared)
    return atomic.in_shared(addresses_at<uint32_t>(warp, base, instruction.offset), mask);
  const PerLane<uint64_t> addresses = addresses_at<uint64_t>(warp, base, instruction.offset);
  PerLane<uint32_t> offsets;
  const Mask shared = lanes_in_window(addresses, mask, kSharedWindow, offsets);
  atomic.in_shared(offsets, shared);
  atomic.in_global(addresses, mask & ~shared);
}

}  // namespace

void decode_atomic(Decoder& decoder) {
  const Space space = take_access_space(decoder);
  take_ordering(decoder);
  const int kind =
      decoder.take_any({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
  const bool keeps_denormals = decoder.take("noftz");
  Mode mode = take_elements(decoder);
  const Type type = mode.type;
  const size_t count = std::exchange(mode.count, 1);
  mode.variant = kind;
  mode.flush = type == Type::kF32 && space != Space::kShared && !keeps_denormals;
  decoder.require(kind >= 0 && space <= Space::kShared && bytes_of(type) >= 2);

  const size_t first = decoder.opcode() == "atom" ? 1 : 0;
  const Decoder::Address address = decoder.address(first, space);
  const Routine routine = for_word(type, [&]<typename W>(W) -> Routine {
    return {space == Space::kShared ? update_atomically<W, true> : update_atomically<W, false>};
  });
  const Cost cost{kMemoryPipe, 1, 0,
                  space == Space::kShared ? Role::kLoadOther : Role::kLoadGlobal};
  for (size_t index = 0; index < count; ++index) {
    const Value operand = decoder.read(decoder.elements(first + 1, count)[index], type);
    const Value replacement = kind == kCompareAndSwap ? decoder.read(first + 2, type) : operand;
    const Value old = first == 1 ? decoder.write(decoder.elements(0, count)[index], type)
                                 : decoder.temporary(type);
    Operation& operation =
        decoder.emit(routine, {old}, {address.base, operand, replacement}, cost, mode);
    operation.offset = address.offset + index * bytes_of(type);
    operation.may_touch_shared = space != Space::kGlobal;
  }
}

}  // namespace tctune::emulator
