#pragma once

#include "codegen/ir/statement.h"
#include "codegen/schedule/stage_space.h"

namespace tctune::codegen {

// Is shown the IR after each pass.
using PassObserver = std::function<void(const std::string& pass, const ir::Block& body)>;

// Takes a scheduled stage to a kernel that can be printed. Throws InfeasibleError if the GPU cannot
// run it.
ir::Kernel lower(std::string name, ScheduledStage scheduled, const Machine& machine,
                 const PassObserver& observer);

}  // namespace tctune::codegen
