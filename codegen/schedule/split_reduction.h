#pragma once

#include "codegen/schedule/stage.h"

// A reduction that is split across blocks takes two launches. The second combines the parts in a
// fixed order, so no atomics are needed and every run gives the same bits.
namespace tctune::codegen {

// A buffer for `count` parts of the stage's sole reduction.
ir::Buffer make_parts_buffer(const Stage& stage, int64_t count);

// The name of the tensor whose parts a buffer holds; otherwise its own.
std::string name_of_whole(const std::string& buffer);

// Only the reduction, stored as the given part. The schedule limits it to that part's terms.
Stage first_pass(const Stage& stage, const ir::Buffer& parts, const ir::Expression& part);

// The stage with its reduction taken over the parts.
Stage second_pass(Stage stage, const ir::Buffer& parts);

}  // namespace tctune::codegen
