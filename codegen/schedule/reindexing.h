#pragma once

#include <optional>

#include "codegen/schedule/stage.h"

namespace tctune::codegen {

// The steps of `consumer` over the axes of `producer`, if they read each element that it computes
// just once, under another shape or in another order. Their subscripts are then digits of those
// axes. Both stages are elementwise.
std::optional<std::vector<Step>> reindexed_steps(const Stage& producer, const Stage& consumer);

}  // namespace tctune::codegen
