#pragma once

#include <array>
#include <map>

#include "codegen/ir/expression.h"

// Statements of the loop IR. A barrier, a guard or a wide access is a node here, so that the
// printer decides nothing.
namespace tctune::ir {

enum class Kind : uint8_t {
  kLoop,     // operands: the variable, and the extent, which may be an expression
  kIf,       // operands: the condition
  kStore,    // operands: the element, as a load, and its value
  kLet,      // operands: a variable and its value, for the rest of the block
  kDeclare,  // of `buffer`, for the rest of the block
  kComment,
  kBarrier,
  kCopy,  // one access of `count` elements; operands: the first elements of target and source
  // The same from global to shared memory, in the background. The third operand is a condition:
  // where it is false nothing is read, and zeros are written.
  kAsyncCopy,
  kAsyncCommit,  // ends a group of background copies
  kAsyncWait,    // until at most `count` groups are pending
  // Four 8x8 matrices of 16-bit elements; operands: four registers, and this lane's shared row.
  kLoadMatrices,
  kLoadMatricesTransposed,
  // A warp's 16x8 product of depth `count` on elements of `type`; operands: the first registers of
  // the sums and of the two fragments.
  kMultiplyMatrices,
};

enum class LoopKind : uint8_t {
  kSerial,    // unrolled `count` times
  kUnrolled,  // in full
  kVector,    // independent iterations whose accesses should be wide; holds no loop
  // A kernel's outermost loops, in this order, until they are bound to the launch.
  kPart,
  kBlock,
  kThread,
};

struct Statement;

// A sequence of statements. A block among the members of a braced list is spliced in.
class Block : public std::vector<Statement> {
 public:
  Block() = default;
  Block(Statement statement);
  Block(std::initializer_list<Block> parts);
  Block& operator+=(Block more);
};

struct Statement {
  Kind kind = Kind::kComment;
  Expressions operands;
  LoopKind loop = LoopKind::kSerial;
  int64_t count = 0;
  ScalarType type = ScalarType::kFloat32;
  Buffer buffer;
  std::string text;
  Block body;
  Block otherwise;
};

// A loop over the variable's range. One iteration needs no loop, and gives the body.
Block loop(LoopKind kind, const Expression& variable, Block body, int64_t unroll = 1);
// A serial loop that ends at `extent`, which is within the variable's range.
Block loop_until(const Expression& variable, const Expression& extent, Block body);
// Nested, fully unrolled loops, outermost first.
Block unrolled(const Expressions& variables, Block body);
// A known condition gives its branch.
Block when(const Expression& condition, Block body, Block otherwise = {});
Block store(const Expression& element, const Expression& value);
Block let(const Expression& variable, const Expression& value);
Block declare(Buffer buffer);
Block comment(std::string text);
Block instruction(Kind kind, Expressions operands = {}, int64_t count = 0);
inline Block barrier() { return instruction(Kind::kBarrier); }

// Calls `visitor` on each statement, parents first.
void visit(const Block& block, const std::function<void(const Statement&)>& visitor);
bool has_barrier(const Block& block);
// Replaces each statement by what `rewriter` makes of it, children first.
Block rewrite(Block block, const std::function<Block(Statement)>& rewriter);
// Applies `change` to every expression but the variables that loops and lets define.
Block map_expressions(Block block, const Replacement& change);
Block substitute(Block block, const Substitution& substitution);

// Hands out names that are unique within one kernel.
class Names {
 public:
  std::string fresh(const std::string& stem);

 private:
  std::map<std::string, int> uses_;
};

using Dimensions = std::array<int64_t, 3>;

struct Parameter {
  Buffer buffer;
  bool written = false;
  int alignment = 1;  // in bytes
};

struct Kernel {
  std::string name;
  Block body;
  Names names;
  int min_blocks = 0;  // 0 leaves the register count to the assembler

  // Filled in by lowering.
  Dimensions requested_grid{1, 1, 1};
  Dimensions requested_block{1, 1, 1};
  Dimensions grid{1, 1, 1};
  Dimensions block{1, 1, 1};
  std::vector<Parameter> parameters;
  int64_t dynamic_shared_bytes = 0;  // if not 0, a shared buffer's kDeclare counts its offset
};

}  // namespace tctune::ir
