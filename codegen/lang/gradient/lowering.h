#pragma once

#include "codegen/lang/checker.h"
#include "codegen/lang/gradient/flow.h"

namespace tctune::lang::gradient {

// Sizes at which a definition has been checked, and the ranges that it has there.
struct CheckedSizes {
  Sizes sizes;
  std::vector<Box> boxes;
};

// The flow of a definition whose types have been checked. With `fixed`, it is for those sizes only
// and has numbers in their place. Otherwise a range that cannot do without sizes is a SourceError.
Flow lower(const Source& source, const syntax::Definition& definition, const CheckedSizes* fixed);

// Reports a TooLarge from the statement at `offset`.
[[noreturn]] void fail_too_large(const Source& source, int offset);

}  // namespace tctune::lang::gradient
