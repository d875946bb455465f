#pragma once

#include "codegen/schedule/schedule.h"

namespace tctune::codegen {

// Gives each row of a stage a team of threads, which share its reductions and its elements.
std::unique_ptr<const Schedule> make_cooperative_schedule(const Stage& stage,
                                                          const Machine& machine);

}  // namespace tctune::codegen
