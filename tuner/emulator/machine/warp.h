#pragma once

#include <cstring>
#include <type_traits>
#include <vector>

#include "tuner/emulator/machine/global_memory.h"
#include "tuner/emulator/machine/shared_memory.h"

namespace tctune::emulator {

// What all warps of the running block share.
struct BlockState {
  const Launch& launch;
  uint32_t frame_bytes = 0;
  Dim3 index;
  SharedMemory shared;
  GlobalMemory global;
  int64_t local_wavefronts = 0;
  int64_t atomic_operations = 0;
  int64_t polls = 0;  // atomics and volatile loads, with which threads can wait for each other
  int64_t clock = 0;  // warp instructions so far
};

// A cp.async whose bytes have been fetched, and reach shared memory only when it is waited for.
struct AsyncCopy {
  SharedAccess target;
  PerLane<uint32_t> group;
  std::array<std::byte, kLanes * 16> values;
};

// Lanes of a warp that are at the same basic block.
struct Path {
  enum State : uint8_t {
    kReady,
    kReleased,  // from a __syncwarp that other lanes met elsewhere
    kAtBarrier,
  };
  uint32_t block = 0;  // the next to run; at a barrier, the one that ended with it
  Mask lanes = 0;
  State state = kReady;
  uint32_t barrier = 0;
  uint32_t threads = 0;  // that the barrier waits for, or 0 for all
};

// The predicates given to a reducing barrier.
struct Votes {
  uint32_t yes = 0;
  uint32_t all = 0;
};

// How a value of type T is kept in each lane of a register.
template <typename T>
using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

struct Warp {
  std::array<Row*, 2> banks{};  // the registers and the constants
  BlockState* block = nullptr;
  uint32_t index = 0;
  Mask live = 0;  // lanes that have not returned
  std::array<PerLane<uint32_t>, 3> thread_index;
  std::vector<std::byte> frames;  // local memory, lane after lane
  std::vector<Path> paths;
  std::vector<AsyncCopy> copies;
  PerLane<uint32_t> committed_groups;
  Votes cast;
  Votes tally;

  Row* row(Slot slot) const { return banks[slot / kConstantSlot] + slot % kConstantSlot; }
  Mask& predicate(Slot slot) const { return row(slot)->words[0]; }
  template <typename T>
  PerLane<T>& lanes(Slot slot) const {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    return *reinterpret_cast<PerLane<T>*>(row(slot));
  }

  // Only the lanes in the mask change: the others may be elsewhere, and need what they hold.
  template <typename T>
  void set(Slot slot, const PerLane<T>& values, Mask mask) const {
    PerLane<T>& target = lanes<T>(slot);
    if (mask == kAllLanes) [[likely]] {
      for (int lane = 0; lane < kLanes; ++lane) target[lane] = values[lane];
      return;
    }
    PerLane<T> merged = target;
    for (int lane = 0; lane < kLanes; ++lane) {
      const T value = values[lane];
      merged[lane] = has_lane(mask, lane) ? value : merged[lane];
    }
    target = merged;
  }
  void set_predicate(Slot slot, Mask values, Mask mask) const {
    predicate(slot) = (predicate(slot) & ~mask) | (values & mask);
  }
  template <typename T>
  void broadcast(Slot slot, T value, Mask mask) const {
    PerLane<T> values;
    values.fill(value);
    set(slot, values, mask);
  }
};

}  // namespace tctune::emulator
