#pragma once

#include "codegen/lang/gradient/chain_rule.h"
#include "codegen/lang/gradient/flow.h"

// TC has no scatter. So "add this to the element that was read" must be turned round into "for each
// element, sum over the steps that read it", by solving the subscripts for the statement's indices.
namespace tctune::lang::gradient {

// A term of a tensor's gradient, over the tensor's whole shape. Its step has no tensor yet.
struct Contribution {
  Step step;
  bool searches = false;  // a subscript had no inverse, so each element tests every lookup
};

// What `shares`, the gradient of `read` at each point of `step`, add to its tensor's gradient.
std::vector<Contribution> invert(const Flow& flow, const Step& step, const Formula& read,
                                 const Shares& shares);

// Ranges over a tensor's shape, named after the subscripts of a read of it if there are any.
Ranges ranges_over(const Variable& tensor, const Formulas& subscripts = {});

}  // namespace tctune::lang::gradient
