#pragma once

#include "codegen/ir/statement.h"

namespace tctune::codegen {

// Gives each global access one offset, and drops the dimensions of length 1 from register arrays.
ir::Block flatten_accesses(ir::Block block);

// Lists the kernel's parameters with the alignment that their accesses need, inputs first, and
// moves its shared buffers to the top: static if they fit in 48 KiB, else at offsets in dynamic
// memory. Throws InfeasibleError if they need more than `shared_bytes`.
void allocate_memory(ir::Kernel& kernel, int64_t shared_bytes);

}  // namespace tctune::codegen
