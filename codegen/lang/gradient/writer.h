#pragma once

#include "codegen/lang/gradient/backward.h"
#include "codegen/lang/gradient/gradient.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang::gradient {

// Names everything, drops what is not needed and writes the definitions. With `sizes`, a dimension
// that no input has is a number, and not a new size. Leaves the warnings in `source`.
Gradient write_gradient(Source& source, const syntax::Definition& definition, const Flow& flow,
                        const Backward& backward, bool save, const Sizes* sizes);

// The value of a formula of sizes.
std::optional<int64_t> value_at(const Formula& extent, const Sizes& sizes);

}  // namespace tctune::lang::gradient
