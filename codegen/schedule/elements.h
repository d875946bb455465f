#pragma once

#include "codegen/ir/statement.h"
#include "codegen/schedule/stage.h"

namespace tctune::codegen {

// The elements that one thread works on at once: a vector in each of several passes.
struct Elements {
  ir::Expression pass = 0;
  ir::Expression lane = 0;
  ir::Substitution position;  // the flat indices, in terms of the pass and the lane
  ir::Expression guard = ir::boolean(true);

  // Runs `body`, written over the flat indices, for each element that exists.
  ir::Block for_each(ir::Block body) const;
  // A register for each element; returns the current one.
  ir::Expression declare(const std::string& name, ScalarType type, ir::Block& block) const;
};

// The registers that hold what a stage has computed so far, by tensor.
using Results = std::map<ir::Buffer, ir::Expression>;

ir::Expression with_results(const ir::Expression& value, const Results& results);

// Each thread computes flattened steps for its elements, alone. A step that is already among
// `results` is only stored. At most `unroll` terms of a reduction are unrolled.
ir::Block compute_steps(const std::vector<Step>& steps, const Elements& elements, Results results,
                        int64_t unroll, ir::Names& names);

}  // namespace tctune::codegen
