#pragma once

#include "codegen/lang/gradient/flow.h"

namespace tctune::lang::gradient {

// A read in a branch of ?: may leave its tensor in a valid program, and is then clamped. This gives
// the step's value with those clamps written out, but for the ones that no sizes could need.
Formula with_clamps(const Flow& flow, const Step& step);

}  // namespace tctune::lang::gradient
