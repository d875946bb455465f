#pragma once

#include <cstddef>
#include <vector>

#include "codegen/lang/program.h"

namespace tctune::reference {

using Bytes = std::vector<std::byte>;

// Runs a program as a right kernel might, with no Halide: reductions in order and in their own
// type, with fma. `tensors` has one entry of the right size for each of Program::tensors.
void interpret(const lang::Program& program, std::vector<Bytes>& tensors);

}  // namespace tctune::reference
