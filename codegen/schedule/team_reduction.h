#pragma once

#include "codegen/ir/statement.h"
#include "codegen/lang/program.h"

namespace tctune::codegen {

// Threads that share a reduction. A member's thread number is `stride` above the one before. The
// size and the stride are powers of two.
struct Team {
  ir::Expression thread;  // a variable over the block
  int64_t size = 1;
  int64_t stride = 1;

  ir::Expression member() const;
};

// Leaves in every member's `total` the reduction over all of theirs, for each value of `lane`.
// The whole block must run it.
ir::Block reduce_over_team(const Team& team, lang::Reduction reduction, const ir::Expression& total,
                           const ir::Expression& lane, ir::Names& names);

}  // namespace tctune::codegen
