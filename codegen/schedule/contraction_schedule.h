#pragma once

#include "codegen/schedule/contraction.h"
#include "codegen/schedule/schedule.h"

// Each block computes one tile of a stage's sole reduction, and then the stage's other steps.
namespace tctune::codegen {

std::unique_ptr<const Schedule> make_tiled_schedule(const Stage& stage,
                                                    const Contraction& contraction,
                                                    const Machine& machine);

// Null if this GPU's tensor cores cannot compute the contraction.
std::unique_ptr<const Schedule> make_tensor_core_schedule(const Stage& stage,
                                                          const Contraction& contraction,
                                                          const Machine& machine);

}  // namespace tctune::codegen
