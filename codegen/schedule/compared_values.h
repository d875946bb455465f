#pragma once

#include <unordered_set>

#include "codegen/lang/program.h"

namespace tctune::codegen {

using NodeSet = std::unordered_set<const lang::Node*>;

// The nodes behind the floats that are compared for equality, or with the result of min=! or max=!,
// back to the inputs, sums and products that they read. Kernels may evaluate them in several
// places, and each must give the same bits, or a term could fail to reach the maximum that it won.
NodeSet compared_values(const lang::Program& program);

}  // namespace tctune::codegen
