#pragma once

#include "codegen/lang/gradient/formula.h"

// The derivatives of the builtins, and of min and max.
namespace tctune::lang::gradient {

// Whether the function is flat in this argument wherever it has a derivative.
bool is_flat(const Formula& function, size_t argument);

// The argument's share of `gradient`. `result` is the function's value, or a read of it. Nothing if
// TC cannot express the derivative.
std::optional<Formula> pull_back(const Formula& function, size_t argument, const Formula& gradient,
                                 const Formula& result);

}  // namespace tctune::lang::gradient
