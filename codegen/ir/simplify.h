#pragma once

#include "codegen/ir/statement.h"

namespace tctune::ir {

// Drops the comparisons, clamps and minima of indices that `known` or an enclosing select settles.
// The result may read out of bounds where `known` is false, so it must stay under that guard.
Expression simplify(const Expression& expression, const Expression& known = boolean(true));

// The same for statements, using the conditions of the enclosing ifs.
Block simplify(Block block, const Expression& known = boolean(true));

}  // namespace tctune::ir
