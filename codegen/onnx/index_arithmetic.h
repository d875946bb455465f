#pragma once

#include "codegen/onnx/expression.h"

// Keeps subscripts short as views are composed, so that a reshape which undoes another leaves no
// division behind. The generator has a stronger simplifier, which is not used here because the
// reference must share nothing with it.
namespace tctune::onnx {

// Sets is_index, low and high.
void find_range(Term& term);

// `value` has simplified operands. Anything but an operation on indices is returned as it is.
Expression simplify_index(const Expression& value);

}  // namespace tctune::onnx
