#pragma once

#include <optional>

#include "tuner/reference/translate.h"

namespace tctune::reference {

// A float sum of products whose two factors are each reused, computed as a blocked matrix product
// of packed copies of the factors. The Func is as that of build_loops, and holds the stored_form.
// Nothing if the statement is no such sum, or too small to gain.
std::optional<Halide::Func> build_contraction(const Context& context,
                                              const lang::Statement& statement,
                                              int64_t least_scheduled_work);

}  // namespace tctune::reference
