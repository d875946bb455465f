#pragma once

#include <cstdint>

#include "codegen/lang/program.h"

namespace tctune::lang {

// What lies on either side of Costs::peak_bytes. Each figure saturates at the largest int64.
struct Memory {
  int64_t input_bytes = 0;
  int64_t total_bytes = 0;  // inputs, outputs and temporaries, if nothing is fused
};

Memory memory_of(const Program& program);

}  // namespace tctune::lang
