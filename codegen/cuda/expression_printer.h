#pragma once

#include "codegen/cuda/device_functions.h"
#include "codegen/ir/expression.h"

namespace tctune::codegen {

// The 16-bit floats are held as their bits.
std::string cuda_type(ScalarType type);

std::string print_expression(const ir::Expression& expression, DeviceFunctions& functions);

}  // namespace tctune::codegen
