#pragma once

#include "codegen/schedule/operand_tile.h"

namespace tctune::codegen {

// The steps of a reduction that one block takes.
struct StepRange {
  ir::Expression first;  // its first whole step
  ir::Expression count;  // of its whole steps
  // The terms after the last whole step, and whether this block takes them.
  int64_t remainder = 0;
  int64_t remainder_start = 0;
  ir::Expression takes_remainder;
};

// Adds `depth` terms, from `first_term` on, whose operands are in `slot`.
using Accumulate = std::function<ir::Block(const ir::Expression& slot,
                                           const ir::Expression& first_term, int64_t depth)>;

// The reduction loop. With several slots, later steps are copied while one is being added, and a
// step needs one barrier. The remainder comes after the loop, so that the loop has no guards.
ir::Block pipelined_steps(const std::vector<OperandTile>& tiles, const ContractionMapping& mapping,
                          const StepRange& steps, const Accumulate& accumulate, ir::Names& names);

}  // namespace tctune::codegen
