#pragma once

#include <memory>
#include <vector>

#include "tuner/emulator/machine/lanes.h"

namespace tctune::emulator {

// One warp's access to shared memory.
struct SharedAccess {
  PerLane<uint32_t> addresses;
  Mask mask = 0;  // never empty
  uint32_t warp = 0;
  uint32_t size = 0;  // bytes a lane
  bool strong = false;
};

struct Wavefronts {
  int64_t actual = 0;
  int64_t ideal = 0;  // without bank conflicts
};

using FourWords [[gnu::vector_size(16)]] = int32_t;

// Marks, beside the number of one lane, a granule that several lanes touch.
inline constexpr int32_t kManyLanes = 1 << 10;

// What follows from where the lanes of an access lie relative to each other. Kernels repeat a few
// such patterns at ever new bases, so each is worked out once.
struct AccessPattern {
  template <typename Lanes>
  struct Piece {
    Lanes lanes;      // who touches each granule
    int32_t granule;  // the first, counted from the base
  };

  PerLane<int32_t> offsets{};  // from the base; 0 for idle lanes
  Mask mask = 0;
  uint32_t size = 0;

  int32_t lowest = 0;
  int32_t highest = 0;
  bool aligned = true;
  bool overlaps = false;  // whether lanes share bytes
  // Every granule once: four adjacent ones at a time where possible.
  std::vector<Piece<FourWords>> fours;
  std::vector<Piece<int32_t>> singles;

  // Passes through the 32 four-byte banks. One moves 128 bytes, so 8-byte accesses go by half
  // warp and 16-byte ones by quarter warp. Lanes that ask for the same bytes share them.
  Wavefronts separate;
  // In a plain load, two such groups go together if every lane asks for the same as its neighbour.
  Wavefronts paired;
};

class PatternCache {
 public:
  explicit PatternCache(uint32_t granule_bytes) : granule_bytes_(granule_bytes) {}

  // Sets `base`, a multiple of the access's size. The result lasts until the next call.
  const AccessPattern& find(const SharedAccess& access, uint32_t& base);

 private:
  uint32_t granule_bytes_;
  std::array<std::unique_ptr<AccessPattern>, 1024> patterns_;
};

}  // namespace tctune::emulator
