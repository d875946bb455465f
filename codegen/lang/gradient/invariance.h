#pragma once

#include "codegen/lang/gradient/flow.h"

namespace tctune::lang::gradient {

// The maxima and minima that cancel out of every output, as the one that steadies a softmax does.
// Their gradients are zero but for rounding, so they need not be computed.
std::set<int> cancelling_extrema(const std::vector<Step>& steps, const std::vector<int>& outputs);

}  // namespace tctune::lang::gradient
