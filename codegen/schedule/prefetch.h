#pragma once

#include "codegen/ir/statement.h"

// A thread hides memory latency only if it issues several loads before it needs the first.
namespace tctune::codegen {

struct SplitLoads {
  ir::Block declarations;
  ir::Block fetch;   // the same loops, which only load into registers
  ir::Block finish;  // the original, reading those registers
  int64_t bytes = 0;
};

// Takes the global loads out of a nest of unrolled and vector loops, ifs and stores. A guarded load
// keeps its guard.
SplitLoads split_loads(const ir::Block& nest, ir::Names& names);

// The nest with all its loads first, unless they would take too many registers.
ir::Block with_loads_first(const ir::Block& nest, ir::Names& names);

}  // namespace tctune::codegen
