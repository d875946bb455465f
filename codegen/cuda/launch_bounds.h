#pragma once

#include <optional>

#include "codegen/ir/statement.h"

namespace tctune::codegen {

// The ids of a grid or block are numbered with x fastest. Cuts each dimension to one more than the
// highest id among the first `work` numbers.
ir::Dimensions tighten(const ir::Dimensions& requested, int64_t work);

// Binds the part, block and thread loops to the launch, with its bounds tightened. Without a
// request each iteration gets its own id. Afterwards the code is right for the tightened bounds
// only: it tests an id only where they leave a surplus, and strides only where they fall short.
void bind_launch(ir::Kernel& kernel, const std::optional<ir::Dimensions>& grid,
                 const std::optional<ir::Dimensions>& block);

}  // namespace tctune::codegen
