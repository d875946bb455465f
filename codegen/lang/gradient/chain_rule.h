#pragma once

#include "codegen/lang/gradient/formula.h"
#include "codegen/lang/source.h"

// Reverse mode within one formula.
namespace tctune::lang::gradient {

// A term of a gradient. It counts where all its conditions hold, and must not be evaluated
// elsewhere. Nor must a condition be, unless those before it hold.
struct Share {
  Formulas conditions;
  Formula value;
};

using Shares = std::vector<Share>;

Formula sum_of(const Shares& shares);

// Whether the value changes smoothly with one of the tensors that are marked `active`.
bool is_active(const Formula& value, const std::vector<bool>& active);

// Gives the gradient of each distinct read of an active tensor, from that of `value`. `result`
// stands for the value wherever a derivative needs it. Fails at a builtin that has no derivative.
std::vector<std::pair<Formula, Shares>> gradients_of_reads(const Source& source,
                                                           const Formula& value,
                                                           const Formula& result, Share gradient,
                                                           const std::vector<bool>& active);

}  // namespace tctune::lang::gradient
