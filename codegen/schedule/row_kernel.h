#pragma once

#include "codegen/schedule/row_layout.h"
#include "codegen/schedule/schedule.h"

namespace tctune::codegen {

struct RowMapping {
  int64_t rows = 1;   // per block
  int64_t team = 1;   // the threads that share a row
  int64_t width = 1;  // elements in a vector
  int64_t unroll = 1;
  int64_t split = 1;
  // Where a row keeps what it reads more than once. Global memory means that it reads it again.
  ir::Space cache = ir::Space::kGlobal;
};

// Builds the loops in which a team of threads works through each row, section by section.
LoopNest build_row_kernel(const Stage& stage, const RowLayout& layout, const RowMapping& mapping);

}  // namespace tctune::codegen
