#pragma once

#include <cstddef>
#include <vector>

#include "tuner/emulator/machine/banks.h"
#include "tuner/emulator/machine/lanes.h"

namespace tctune::emulator {

// One warp's access to shared memory.
struct SharedAccess {
  PerLane<uint32_t> addresses;
  Mask mask = 0;
  uint32_t warp = 0;
  uint32_t size = 0;  // bytes a lane
  bool strong = false;
};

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
  void read(const SharedAccess& access, const Mode& mode);
  // `values` holds `size` bytes for each lane.
  void write(const SharedAccess& access, const std::byte* values);
  // Checks the write of an asynchronous copy. Until write() lands it, reading there is a race.
  void reserve(const SharedAccess& access);
  void land(const SharedAccess& access, const std::byte* values);

  std::byte* at(uint32_t address) { return bytes_.data() + (address - origin_); }

  Wavefronts wavefronts;

 private:
  // A time, flags and a thread, ordered by time.
  using Stamp = uint32_t;

  void tick();
  void check_range(const SharedAccess& access, const char* verb) const;
  template <typename Stamps>
  void read_granules(const SharedAccess& access);
  void read_carefully(const SharedAccess& access, const Mode& mode, int lane);
  void check_read(const SharedAccess& access, int lane, uint32_t granule) const;
  void write_carefully(const SharedAccess& access, int lane, const std::byte* value, bool landing);
  void write_lanes(const SharedAccess& access, const std::byte* values, bool landing);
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
