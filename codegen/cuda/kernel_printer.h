#pragma once

#include "codegen/cuda/device_functions.h"
#include "codegen/ir/statement.h"

namespace tctune::codegen {

// Spells a lowered kernel as CUDA. A node that lowering should have removed is our bug.
std::string print_kernel(const ir::Kernel& kernel, DeviceFunctions& functions);

}  // namespace tctune::codegen
