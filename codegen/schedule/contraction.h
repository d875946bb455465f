#pragma once

#include <optional>

#include "codegen/schedule/stage.h"

namespace tctune::codegen {

enum class Side : uint8_t { kRows, kColumns };

// A part of a contraction's term that is the same for a whole row or column of the result.
struct Operand {
  ir::Expression placeholder;  // stands for it in the term
  ir::Expression value;
  Side side = Side::kRows;
  bool runs_along_depth = false;  // whether its terms, and not its rows, are neighbours in memory
};

// The read of the largest tensor in an operand's value; or nothing.
ir::Expression main_read(const ir::Expression& value);

// A reduction whose left axes fall into groups, such that no read moves with both the rows and the
// columns. A tile of the result then reuses every read, whatever the term computes from them.
struct Contraction {
  ir::Expressions batch;
  ir::Expressions rows;
  ir::Expressions columns;  // the group nearer to the result's innermost axis
  ir::Expressions depth;
  std::vector<Operand> operands;
  ir::Expression term;
  lang::Reduction reduction = lang::Reduction::kSum;
  // The step's left axes that were cut into digits, which the groups above hold in their place.
  ir::Substitution digits;

  const ir::Expressions& axes_of(Side side) const { return side == Side::kRows ? rows : columns; }
};

std::optional<Contraction> find_contraction(const Step& step, const ir::Expressions& left_axes);

// The contraction with two operands, rows first, of a type that this GPU's tensor cores multiply;
// if it is a float32 sum of such products.
std::optional<Contraction> for_tensor_cores(Contraction contraction, int compute_capability,
                                            bool allows_tf32);

}  // namespace tctune::codegen
