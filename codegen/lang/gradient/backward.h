#pragma once

#include "codegen/lang/gradient/flow.h"
#include "codegen/lang/source.h"

namespace tctune::lang::gradient {

// A tensor of the forward program, and the one that holds its gradient.
struct Adjoint {
  int tensor = 0;
  int gradient = 0;
};

// A statement that tests every lookup for each element of a table.
struct Search {
  int table = 0;
  int offset = 0;    // of the read
  Formulas extents;  // of all its indices
};

struct Backward {
  std::vector<Step> steps;     // they may read any tensor of the forward program
  std::vector<Adjoint> given;  // one for each float output
  std::vector<Adjoint> found;  // one for each wanted input
  std::vector<Search> searches;
};

// The reverse pass, for the inputs at these positions. Adds the tensors that it needs to `flow`.
// With `save`, the forward program's tensors will come from another run.
Backward run_backward(const Source& source, Flow& flow, const std::vector<int>& wanted, bool save);

}  // namespace tctune::lang::gradient
