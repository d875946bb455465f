#pragma once

#include <cstddef>
#include <vector>

#include "tuner/emulator/machine/access_pattern.h"
#include "tuner/emulator/machine/lanes.h"

namespace tctune::emulator {

// A block's shared memory, which remembers who last wrote and read each piece, and when, so that
// it can tell bad accesses and races. It is reused from block to block. Methods throw LaneFault.
//
// Two accesses race if one is a write, their threads differ, and neither a barrier nor (within a
// warp) a __syncwarp lies between. Storing the value that is already there races with nothing.
class SharedMemory {
 public:
  SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, Dim3 block);

  void start_block();
  void pass_barrier();
  void sync_warp(uint32_t warp);

  // Checks and records a read, after which at() gives the bytes. `mode` tells of idle elements.
  // Like write() and reserve(), it leaves counting to the caller; the pattern lasts until the
  // next access.
  const AccessPattern& read(const SharedAccess& access, const Mode& mode);
  // `values` holds `size` bytes for each lane.
  const AccessPattern& write(const SharedAccess& access, const std::byte* values);
  // Checks the write of an asynchronous copy. Until land(), any other access there is a race.
  const AccessPattern& reserve(const SharedAccess& access);
  void land(const SharedAccess& access, const std::byte* values);

  void count(const Wavefronts& more) {
    wavefronts.actual += more.actual;
    wavefronts.ideal += more.ideal;
  }

  // A copy of this stays in registers while a loop moves bytes about.
  struct Bytes {
    std::byte* first;
    uint32_t origin;
    std::byte* at(uint32_t address) const { return first + (address - origin); }
  };
  Bytes bytes() { return {bytes_.data(), origin_}; }
  std::byte* at(uint32_t address) { return bytes().at(address); }

  Wavefronts wavefronts;

 private:
  // A time, flags and a thread, ordered by time.
  using Stamp = uint32_t;

  void tick();
  // Checks alignment and range, and finds the granule from which the pattern counts.
  const AccessPattern& locate(const SharedAccess& access, const char* verb, uint32_t& granule);
  bool read_quickly(const AccessPattern& pattern, uint32_t granule, uint32_t warp);
  bool write_quickly(const AccessPattern& pattern, uint32_t granule, Stamp stamp,
                     Stamp replaceable);
  void read_carefully(const SharedAccess& access, const Mode& mode, int lane);
  void check_read(const SharedAccess& access, int lane, uint32_t granule) const;
  void write_carefully(const SharedAccess& access, int lane, const std::byte* value, bool landing);
  const AccessPattern& write_lanes(const SharedAccess& access, const std::byte* values,
                                   bool landing);
  void reserve_carefully(const SharedAccess& access, int lane);
  void check_against_readers(const SharedAccess& access, int lane, uint32_t granule) const;
  bool is_concurrent(Stamp other, uint32_t thread) const;
  uint32_t granule_at(uint32_t address) const { return (address - origin_) >> shift_; }

  std::string describe_thread(Stamp stamp) const;
  [[noreturn]] void fail(FaultKind kind, const SharedAccess& access, int lane, const char* verb,
                         const std::string& problem) const;

  std::vector<SharedArray> arrays_;
  Dim3 block_;
  uint32_t shift_;       // log2 of the bytes that one stamp covers
  uint32_t origin_ = 0;  // the address of bytes_[0]
  PatternCache patterns_;
  std::vector<std::byte> bytes_;
  std::vector<Stamp> writes_;
  std::vector<Stamp> reads_;
  Stamp now_ = 0;
  Stamp block_start_ = 0;
  Stamp last_barrier_ = 0;
  std::array<Stamp, 32> last_warp_sync_{};
  bool has_reserved_ = false;
};

}  // namespace tctune::emulator
