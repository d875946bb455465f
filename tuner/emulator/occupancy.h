#pragma once

#include <cstdint>
#include <string_view>

#include "tctune/v1/target.pb.h"

namespace tctune::emulator {

struct Occupancy {
  int blocks = 0;          // that one SM holds at once
  double share = 0;        // of the threads that it could hold
  std::string_view limit;  // what keeps a further block out
};

// `registers` is per thread, and limits nothing if 0. Throws InfeasibleError if no block fits.
Occupancy find_occupancy(int64_t threads, int registers, int64_t shared_bytes,
                         const v1::Target& target);

}  // namespace tctune::emulator
