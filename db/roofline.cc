#include "db/roofline.h"

#include <algorithm>

namespace tctune::db {
namespace {

// Multiply-adds per SM and cycle.
int lanes_of(Arithmetic arithmetic, const v1::Target& target) {
  switch (arithmetic) {
    case Arithmetic::kFloat64:
      return target.float64_lanes();
    case Arithmetic::kTensor:
      return target.tensor_lanes();
    case Arithmetic::kTf32:
      return target.compute_capability() >= 80 ? target.tensor_lanes() / 2 : 0;
    case Arithmetic::kFloat32:
      break;
  }
  return target.float32_lanes();
}

// `rate` is in 10^9 a second. An imported target may have none.
double microseconds(int64_t amount, double rate) {
  return rate > 0 ? static_cast<double>(amount) / rate / 1e3 : 0;
}

}  // namespace

Roofline roofline_of(int64_t flops, int64_t min_bytes, Arithmetic arithmetic,
                     const v1::Target& target) {
  if (arithmetic != Arithmetic::kFloat64 && lanes_of(arithmetic, target) < target.float32_lanes()) {
    arithmetic = Arithmetic::kFloat32;
  }
  const double gflops =
      2.0 * lanes_of(arithmetic, target) * target.multiprocessors() * target.clock_mhz() / 1e3;
  const double bandwidth = target.memory_gigabytes_per_second();
  return {arithmetic, gflops, bandwidth,
          std::max(microseconds(flops, gflops), microseconds(min_bytes, bandwidth))};
}

}  // namespace tctune::db
