#include "codegen/cuda/launch_bounds.h"

#include <algorithm>

#include "codegen/ir/index.h"

namespace tctune::codegen {
namespace {

using ir::Block;
using ir::Expression;

constexpr int64_t kLongestGrid = 0x7fffffff;

// Removes the outermost loop if it is of this kind, and returns its variable.
Expression peel(Block& body, ir::LoopKind kind) {
  if (body.size() != 1 || body[0].kind != ir::Kind::kLoop || body[0].loop != kind) return 0;
  ir::Statement loop = std::move(body[0]);
  body = std::move(loop.body);
  return loop.operands[0];
}

Expression number_of(const std::string& ids, const ir::Dimensions& bounds) {
  return (ir::variable(ids + ".z", bounds[2]) * bounds[1] + ir::variable(ids + ".y", bounds[1])) *
             bounds[0] +
         ir::variable(ids + ".x", bounds[0]);
}

Block bind_loop(const Expression& variable, const Expression& number, Block body) {
  if (variable->op == ir::Op::kVariable) body = {ir::let(variable, number), body};
  return ir::when(number < ir::extent_of(variable), std::move(body));
}

}  // namespace

ir::Dimensions tighten(const ir::Dimensions& requested, int64_t work) {
  ir::Dimensions bounds{};
  for (size_t axis = 0; axis < bounds.size(); ++axis) {
    bounds[axis] = std::min(requested[axis], work);
    work = ir::divide_up(work, requested[axis]);
  }
  return bounds;
}

void bind_launch(ir::Kernel& kernel, const std::optional<ir::Dimensions>& grid,
                 const std::optional<ir::Dimensions>& block) {
  Block& body = kernel.body;
  const Expression part = peel(body, ir::LoopKind::kPart);
  const Expression tile = peel(body, ir::LoopKind::kBlock);
  const Expression thread = peel(body, ir::LoopKind::kThread);
  const int64_t parts = ir::extent_of(part);
  const int64_t tiles = ir::extent_of(tile);

  kernel.requested_block = block.value_or(ir::Dimensions{ir::extent_of(thread), 1, 1});
  kernel.block = tighten(kernel.requested_block, ir::extent_of(thread));
  kernel.requested_grid = grid.value_or(ir::Dimensions{std::min(tiles, kLongestGrid), 1, parts});
  // The parts of a split reduction take z for themselves.
  ir::Dimensions for_tiles = kernel.requested_grid;
  if (parts > 1) for_tiles[2] = 1;
  for_tiles = tighten(for_tiles, tiles);
  kernel.grid = for_tiles;
  if (parts > 1) kernel.grid[2] = parts;

  const int64_t blocks = element_count(for_tiles);
  const Expression turn = ir::variable("tile_turn", ir::divide_up(tiles, blocks));
  // The next tile must not overwrite shared memory that this one is still reading.
  if (ir::extent_of(turn) > 1 && ir::has_barrier(body)) body += ir::barrier();
  body = bind_loop(tile, turn * blocks + number_of("blockIdx", for_tiles), std::move(body));
  body = ir::loop(ir::LoopKind::kSerial, turn, std::move(body));
  body = bind_loop(part, ir::variable("blockIdx.z", parts), std::move(body));
  body = bind_loop(thread, number_of("threadIdx", kernel.block), std::move(body));
}

}  // namespace tctune::codegen
