#pragma once

#include <cstdint>

#include "db/rankings.h"

namespace tctune::db {

// The bounds that a GPU's nominal rates put on a problem.
struct Roofline {
  Arithmetic arithmetic = Arithmetic::kFloat32;  // float32 where the GPU has nothing faster
  double gflops = 0;
  double gigabytes_per_second = 0;
  double time_us = 0;
};

Roofline roofline_of(int64_t flops, int64_t min_bytes, Arithmetic arithmetic,
                     const v1::Target& target);

inline Roofline roofline_of(const Problem& problem, const v1::Target& target) {
  return roofline_of(problem.flops, problem.min_bytes, problem.arithmetic, target);
}

}  // namespace tctune::db
