#pragma once

#include "codegen/ir/statement.h"

namespace tctune::codegen {

// Gives each shared buffer the row padding or the swizzle under which its accesses meet the fewest
// bank conflicts, and makes it one-dimensional. It needs the final access widths and the thread
// loop. Padding stops at `available_bytes` in all.
ir::Block lay_out_shared_memory(ir::Block block, int64_t available_bytes);

}  // namespace tctune::codegen
