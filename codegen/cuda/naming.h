#pragma once

#include "codegen/ir/statement.h"

namespace tctune::codegen {

// Names each division, remainder and the like of indices, in the outermost scope that can compute
// it, and each value that a store uses twice. NVRTC would find them too: this is for the reader.
ir::Block name_subexpressions(ir::Block block, ir::Names& names);

}  // namespace tctune::codegen
