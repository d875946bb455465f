#pragma once

#include <span>

#include "codegen/lang/program.h"

namespace tctune::lang {

// The checker's last step. Marks the tensors at `outputs` as such, drops the statements and axes
// that they do not need, orders tensors and axes as program.h promises, and gives the canonical
// names.
Program prune_and_renumber(Program program, std::span<const int> outputs);

}  // namespace tctune::lang
