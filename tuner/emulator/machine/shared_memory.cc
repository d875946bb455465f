#include "tuner/emulator/machine/shared_memory.h"

#include <emmintrin.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tctune::emulator {
namespace {

constexpr uint32_t kLaneBits = 31;
constexpr uint32_t kThreadBits = 1023;
constexpr uint32_t kWarpBits = kThreadBits & ~kLaneBits;
// With kManyLanes: since the last synchronisation, several threads read the granule, or wrote one
// value to it.
constexpr uint32_t kManyWarps = 1 << 11;
constexpr uint32_t kStrong = 1 << 12;
constexpr uint32_t kCopied = 1 << 13;  // written by an asynchronous copy
constexpr uint32_t kTick = 1 << 14;
// Times that never come. Stamps stay below 2^31, because SSE2 compares only signed numbers.
constexpr uint32_t kOutside = (1U << 31) - kTick;  // in no array
constexpr uint32_t kInFlight = kOutside - kTick;   // awaits an asynchronous copy

template <typename Stamps>
Stamps load(const uint32_t* place, Stamps /*like*/) {
  Stamps stamps;
  std::memcpy(&stamps, place, sizeof(stamps));
  return stamps;
}

template <typename Stamps>
void store(uint32_t* place, Stamps stamps) {
  std::memcpy(place, &stamps, sizeof(stamps));
}

// Calls test(granule, lanes) on every piece of a pattern. Returns whether it held anywhere.
template <typename Test>
bool any_piece(const AccessPattern& pattern, Test test) {
  FourWords fours{};
  int32_t singles = 0;
  for (const auto& piece : pattern.fours) fours |= test(piece.granule, piece.lanes);
  for (const auto& piece : pattern.singles) singles |= test(piece.granule, piece.lanes);
  return (singles | _mm_movemask_epi8(__m128i(fours))) != 0;
}

uint32_t write_flags(const SharedAccess& access, bool landing) {
  return (access.strong ? kStrong : 0) | (landing ? kCopied : 0);
}

// The read stamp after `reader` has read. Works on one stamp or on a vector of them.
template <typename Stamps>
Stamps add_reader(Stamps old, Stamps reader, int32_t last_barrier, int32_t last_warp_sync) {
  const Stamps none{};
  const Stamps changed = old ^ reader;
  const Stamps warps = (changed & kWarpBits) != 0 ? none + kManyWarps : old & kManyWarps;
  const Stamps lanes = (changed & kLaneBits) != 0 ? none + kManyLanes : old & kManyLanes;
  return (old >= last_barrier ? warps : none) | (old >= last_warp_sync ? lanes : none) | reader;
}

}  // namespace

SharedMemory::SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, Dim3 block)
    : arrays_(kernel.shared_arrays),
      block_(block),
      shift_(std::countr_zero(kernel.shared_granule)),
      patterns_(kernel.shared_granule) {
  arrays_.front().bytes = dynamic_bytes;
  const SharedArray& first = arrays_[dynamic_bytes == 0 && arrays_.size() > 1 ? 1 : 0];
  origin_ = first.address / 16 * 16;
  bytes_.resize(round_up(arrays_.back().address + arrays_.back().bytes - origin_, 16));
  writes_.resize(bytes_.size() >> shift_, kOutside);
  reads_.resize(writes_.size());
  for (const SharedArray& array : arrays_) {
    if (array.bytes < kernel.shared_granule) continue;
    std::fill(writes_.begin() + granule_at(round_up(array.address, kernel.shared_granule)),
              writes_.begin() + granule_at(array.address + array.bytes), 0);
  }
}

void SharedMemory::start_block() {
  pass_barrier();
  block_start_ = now_;
  // A load that is let through without a write before it then gives a NaN.
  for (const SharedArray& array : arrays_) {
    if (array.bytes > 0) std::memset(at(array.address), 0xff, array.bytes);
  }
  if (!std::exchange(has_reserved_, false)) return;
  for (Stamp& stamp : writes_) stamp = stamp < kOutside ? 0 : stamp;
}

void SharedMemory::pass_barrier() {
  tick();
  last_barrier_ = now_;
  last_warp_sync_.fill(now_);
}

void SharedMemory::sync_warp(uint32_t warp) {
  tick();
  last_warp_sync_[warp] = now_;
}

// When the clock runs out, all that was done so far is taken to lie before a barrier.
void SharedMemory::tick() {
  now_ += kTick;
  if (now_ < kInFlight) return;
  for (Stamp& stamp : writes_) {
    if (stamp < kInFlight) stamp = stamp >= block_start_ ? kTick : 0;
  }
  std::ranges::fill(reads_, 0);
  block_start_ = kTick;
  now_ = last_barrier_ = 2 * kTick;
  last_warp_sync_.fill(now_);
}

const AccessPattern& SharedMemory::locate(const SharedAccess& access, const char* verb,
                                          uint32_t& granule) {
  uint32_t base = 0;
  const AccessPattern& pattern = patterns_.find(access, base);
  granule = granule_at(base);
  const int64_t start = int64_t{base} - origin_;
  if (pattern.aligned && start + pattern.lowest >= 0 &&
      start + pattern.highest < std::ssize(bytes_)) {
    return pattern;
  }
  for_each_lane(access.mask, [&](int lane) {
    if (access.addresses[lane] % access.size != 0) {
      fail(FaultKind::kMisaligned, access, lane, verb, "which is misaligned");
    }
    if (access.addresses[lane] - origin_ >= bytes_.size()) {
      fail(FaultKind::kOutOfBounds, access, lane, verb, "which is out of bounds");
    }
  });
  return pattern;
}

bool SharedMemory::is_concurrent(Stamp other, uint32_t thread) const {
  if (other < last_barrier_) return false;
  if ((other & kManyWarps) != 0 || ((other ^ thread) & kWarpBits) != 0) return true;
  if (other < last_warp_sync_[thread / kLanes]) return false;
  return (other & kManyLanes) != 0 || (other & kThreadBits) != thread;
}

const AccessPattern& SharedMemory::read(const SharedAccess& access, const Mode& mode) {
  uint32_t granule = 0;
  const AccessPattern& pattern = locate(access, "reads", granule);
  if (mode.unused != 0 || access.strong || !read_quickly(pattern, granule, access.warp)) {
    for_each_lane(access.mask, [&](int lane) { read_carefully(access, mode, lane); });
  }
  return pattern;
}

// Records the read, and returns whether all that it reads was written before the last barrier.
bool SharedMemory::read_quickly(const AccessPattern& pattern, uint32_t granule, uint32_t warp) {
  const int32_t block_start = block_start_;
  const int32_t barrier = last_barrier_;
  const int32_t warp_sync = last_warp_sync_[warp];
  const int32_t reader = now_ | warp * kLanes;
  const Stamp* const writes = writes_.data() + granule;
  Stamp* const reads = reads_.data() + granule;
  return !any_piece(pattern, [=](int32_t place, auto lanes) {
    store(reads + place,
          add_reader(load(reads + place, lanes), lanes | reader, barrier, warp_sync));
    const auto write = load(writes + place, lanes);
    return (write < block_start) | (write >= barrier);
  });
}

void SharedMemory::read_carefully(const SharedAccess& access, const Mode& mode, int lane) {
  const uint32_t element = access.size / mode.count;
  for (uint32_t offset = 0; offset < access.size; offset += 1 << shift_) {
    const uint32_t bit = 1 << (offset / element);
    if ((mode.unused & bit) != 0) continue;
    const uint32_t granule = granule_at(access.addresses[lane] + offset);
    if (writes_[granule] >= block_start_) {
      check_read(access, lane, granule);
    } else if ((mode.speculative & bit) == 0) {
      fail(FaultKind::kUnwrittenRead, access, lane, "reads",
           "which no thread has written, or not before a barrier");
    }
    if (access.strong) continue;
    reads_[granule] = add_reader<int32_t>(reads_[granule], now_ | (access.warp * kLanes + lane),
                                          last_barrier_, last_warp_sync_[access.warp]);
  }
}

void SharedMemory::check_read(const SharedAccess& access, int lane, uint32_t granule) const {
  const Stamp write = writes_[granule];
  const uint32_t thread = access.warp * kLanes + lane;
  if (write >= kOutside) {
    fail(FaultKind::kOutOfBounds, access, lane, "reads", "which is out of bounds");
  }
  if (write >= kInFlight) {
    fail(FaultKind::kRace, access, lane, "reads",
         "before " + describe_thread(write) + " has waited for its cp.async to there");
  }
  if (!is_concurrent(write, thread) || (access.strong && (write & kStrong) != 0)) return;
  // Where many threads stored one value, the reader may be among them.
  const bool same_warp = ((write ^ thread) & kWarpBits) == 0;
  if ((write & kManyWarps) != 0 || (same_warp && (write & kManyLanes) != 0)) return;
  fail(FaultKind::kRace, access, lane, "reads",
       "which " + describe_thread(write) + " wrote with no barrier between (read after write)");
}

const AccessPattern& SharedMemory::write(const SharedAccess& access, const std::byte* values) {
  return write_lanes(access, values, false);
}

void SharedMemory::land(const SharedAccess& access, const std::byte* values) {
  write_lanes(access, values, true);
}

const AccessPattern& SharedMemory::write_lanes(const SharedAccess& access, const std::byte* values,
                                               bool landing) {
  uint32_t granule = 0;
  const AccessPattern& pattern = locate(access, "writes", granule);
  const uint32_t threads = access.warp * kLanes;
  if (write_quickly(pattern, granule, now_ | write_flags(access, landing) | threads,
                    landing ? kInFlight | threads : 0)) {
    with_constant<16>(access.size, [&](auto size) {
      for_each_lane(access.mask, [&](int lane) {
        std::memcpy(at(access.addresses[lane]), values + lane * size, size);
      });
    });
  } else {
    for_each_lane(access.mask, [&](int lane) {
      write_carefully(access, lane, values + lane * access.size, landing);
    });
  }
  return pattern;
}

// Stamps the granules, with each lane added to `stamp`, unless any has been touched since the last
// barrier. One that holds `replaceable`, with the same lane added, counts as untouched.
bool SharedMemory::write_quickly(const AccessPattern& pattern, uint32_t granule, Stamp stamp,
                                 Stamp replaceable) {
  const int32_t barrier = last_barrier_;
  Stamp* const writes = writes_.data() + granule;
  const Stamp* const reads = reads_.data() + granule;
  const auto is_touched = [=](int32_t place, auto lanes) {
    const auto write = load(writes + place, lanes);
    return ((write >= barrier) & (write != (lanes | static_cast<int32_t>(replaceable)))) |
           (load(reads + place, lanes) >= barrier);
  };
  if (pattern.overlaps || any_piece(pattern, is_touched)) return false;
  any_piece(pattern, [=](int32_t place, auto lanes) {
    store(writes + place, lanes | static_cast<int32_t>(stamp));
    return lanes;
  });
  return true;
}

void SharedMemory::write_carefully(const SharedAccess& access, int lane, const std::byte* value,
                                   bool landing) {
  const uint32_t thread = access.warp * kLanes + lane;
  const uint32_t address = access.addresses[lane];
  for (uint32_t offset = 0; offset < access.size; offset += 1 << shift_) {
    const uint32_t granule = granule_at(address + offset);
    const Stamp old = writes_[granule];
    Stamp stamp = now_ | write_flags(access, landing) | thread;
    if (old >= kOutside) {
      fail(FaultKind::kOutOfBounds, access, lane, "writes", "which is out of bounds");
    } else if (old >= kInFlight) {
      if (!landing) {
        fail(FaultKind::kRace, access, lane, "writes",
             "before " + describe_thread(old) + " has waited for its cp.async to there");
      }
    } else if (old >= block_start_ &&
               std::equal(value + offset, value + offset + (1 << shift_), at(address + offset))) {
      // Nothing changes, so a write that a barrier has already published stays so.
      if (old < last_barrier_) continue;
      if (!access.strong) {
        stamp = add_reader<int32_t>(old, stamp, last_barrier_, last_warp_sync_[access.warp]);
      }
    } else {
      if (is_concurrent(old, thread) && (old & stamp & kStrong) == 0) {
        fail(FaultKind::kRace, access, lane, "writes",
             "where " + describe_thread(old) +
                 " wrote another value with no barrier between (write after write)");
      }
      check_against_readers(access, lane, granule);
    }
    writes_[granule] = stamp;
  }
  std::memcpy(at(address), value, access.size);
}

void SharedMemory::check_against_readers(const SharedAccess& access, int lane,
                                         uint32_t granule) const {
  if (!is_concurrent(reads_[granule], access.warp * kLanes + lane)) return;
  fail(FaultKind::kRace, access, lane, "writes",
       "which " + describe_thread(reads_[granule]) +
           " read with no barrier between (write after read)");
}

const AccessPattern& SharedMemory::reserve(const SharedAccess& access) {
  uint32_t granule = 0;
  const AccessPattern& pattern = locate(access, "writes", granule);
  has_reserved_ = true;
  if (!write_quickly(pattern, granule, kInFlight | access.warp * kLanes, 0)) {
    for_each_lane(access.mask, [&](int lane) { reserve_carefully(access, lane); });
  }
  return pattern;
}

void SharedMemory::reserve_carefully(const SharedAccess& access, int lane) {
  const uint32_t thread = access.warp * kLanes + lane;
  const uint32_t first = granule_at(access.addresses[lane]);
  for (uint32_t granule = first; granule < first + (access.size >> shift_); ++granule) {
    const Stamp old = writes_[granule];
    if (old >= kOutside)
      fail(FaultKind::kOutOfBounds, access, lane, "writes", "which is out of bounds");
    if (old < kInFlight && is_concurrent(old, thread)) {
      // Several threads may copy the same bytes, so land() judges a copy that meets another.
      if ((old & kCopied) != 0) continue;
      fail(FaultKind::kRace, access, lane, "writes",
           "where " + describe_thread(old) + " wrote with no barrier between (write after write)");
    }
    check_against_readers(access, lane, granule);
    writes_[granule] = kInFlight | thread;
  }
}

std::string SharedMemory::describe_thread(Stamp stamp) const {
  const bool many = (stamp & (kManyLanes | kManyWarps)) != 0;
  return "thread " + format_index(unflatten(stamp & kThreadBits, block_)) +
         (many ? " and others" : "");
}

void SharedMemory::fail(FaultKind kind, const SharedAccess& access, int lane, const char* verb,
                        const std::string& problem) const {
  const int64_t address = static_cast<int32_t>(access.addresses[lane]);
  const SharedArray& array = *std::ranges::min_element(arrays_, {}, [&](const SharedArray& array) {
    return std::max(array.address - address, address - array.address - array.bytes);
  });
  throw LaneFault{kind, lane,
                  std::string(verb) + " " + std::to_string(access.size) + " bytes at offset " +
                      std::to_string(address - array.address) + " of shared array " + array.name +
                      " (" + std::to_string(array.bytes) + " bytes), " + problem};
}

}  // namespace tctune::emulator
