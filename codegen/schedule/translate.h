#pragma once

#include "codegen/schedule/stage.h"

namespace tctune::codegen {

// One step per statement, under canonical names. Every subscript that is not known to be in range
// is clamped, and each step's reduction axes are ordered as its largest operand is laid out.
std::vector<Step> translate(const lang::Program& program);

}  // namespace tctune::codegen
