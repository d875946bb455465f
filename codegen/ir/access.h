#pragma once

#include "codegen/ir/expression.h"

// How loads move through memory.
namespace tctune::ir {

inline constexpr int64_t kWidestAccessBytes = 16;

// The most elements that one aligned access can serve as `lane` runs over its range.
int64_t access_width(const Expression& load, const Expression& lane);

// The widest vector, of at most `most` neighbouring values of `axis`, that one access serves.
int64_t vector_width_along(const Expression& load, const Expression& axis, int64_t most);

// About how many elements apart a load lands for neighbouring values of `axis`. It guides choices
// and proves nothing. A gather counts as far.
int64_t typical_stride(const Expression& load, const Expression& axis);

}  // namespace tctune::ir
