#pragma once

#include "codegen/ir/statement.h"
#include "codegen/schedule/contraction_mapping.h"

namespace tctune::codegen {

// Variables for a place in a block's tile and step, for which a WarpProduct substitutes its own.
struct TileIndices {
  ir::Expression row;
  ir::Expression column;
  ir::Expression depth;

  const ir::Expression& along(Side side) const { return side == Side::kRows ? row : column; }
};

// One step of a contraction, over TileIndices.
struct StepOperands {
  ir::Expressions elements;  // where each operand is read
  ir::Expression term;       // over the operands' placeholders
  int64_t depth = 0;         // how many terms there are
  int64_t unroll = 1;
};

// Results that a thread holds: for each value of `lane`, one in the next column of a row.
struct ResultVector {
  ir::Expression row;
  ir::Expression column;
  ir::Expression lane;
  ir::Expression value;
};

// How the warps of a block hold their parts of its tile, and add a step's terms to them.
class WarpProduct {
 public:
  virtual ~WarpProduct() = default;

  virtual ir::Block start() const = 0;
  virtual ir::Block accumulate(const StepOperands& step, ir::Names& names) const = 0;
  // `stored_bytes` is the size of a result once it is stored.
  virtual ir::Block for_each_result(
      int stored_bytes, const std::function<ir::Block(const ResultVector&)>& use) const = 0;
};

// Each thread takes the outer product of a few rows and a few columns, in registers.
std::unique_ptr<WarpProduct> make_register_tiles(const Contraction& contraction,
                                                 const ContractionMapping& mapping,
                                                 const TileIndices& indices,
                                                 const ir::Expression& thread);

// Each warp multiplies fragments with mma.sync. Its operands must be in shared memory, with zeros
// up to the next multiple of 16 terms.
std::unique_ptr<WarpProduct> make_tensor_core_tiles(const Contraction& contraction,
                                                    const ContractionMapping& mapping,
                                                    const TileIndices& indices,
                                                    const ir::Expression& thread,
                                                    int compute_capability);

// The first row or column of this thread's warp within the block's tile.
ir::Expression warp_origin(const ContractionMapping& mapping, const ir::Expression& thread,
                           Side side);

}  // namespace tctune::codegen
