#pragma once

#include "codegen/generate.h"
#include "codegen/ir/statement.h"

namespace tctune::codegen {

// Fills in the tensors and launches of the manifest, and what each launch leaves behind. A scratch
// buffer is reused once its contents have been read for the last time.
void plan_launches(const lang::Program& program, const std::vector<ir::Kernel>& kernels,
                   Generated& generated);

// The comment that opens the source: the program, its buffers and how to launch it.
std::string head_comment(const lang::Program& program, const v1::Manifest& manifest);

}  // namespace tctune::codegen
