#pragma once

#include "codegen/lang/scope.h"

namespace tctune::lang {

// Refuses int32 and int64 arithmetic on indices, sizes and literals that overflows somewhere in the
// box, and integer division by a constant zero. Under a ?: they are warnings. Arithmetic on tensor
// values is left to wrap.
void check_arithmetic(const Scope& scope, const Node& node, const Box& box);

}  // namespace tctune::lang
