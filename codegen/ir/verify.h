#pragma once

#include "codegen/ir/statement.h"

namespace tctune::ir {

// Throws std::logic_error, which is always our bug, if a name is used outside its scope or defined
// twice in one, a subscript is not an index, or a store's types disagree.
void verify(const Block& block);

}  // namespace tctune::ir
