#pragma once

#include "codegen/ir/statement.h"

namespace tctune::codegen {

// Turns each vector loop into wide copies around an unrolled loop. An access that is not provably
// contiguous and aligned stays scalar, and so does a vector that its guard cuts short.
ir::Block vectorize(ir::Block block, ir::Names& names);

}  // namespace tctune::codegen
