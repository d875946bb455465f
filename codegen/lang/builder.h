#pragma once

#include <cstdint>
#include <vector>

#include "codegen/lang/program.h"

// Makes typed nodes, and folds those whose operands are integer constants.
namespace tctune::lang {

// A bit for each index of a statement.
using IndexSet = uint32_t;
constexpr bool contains(IndexSet set, size_t index) { return (set >> index & 1) != 0; }

// What is known of a node while its program is being checked.
struct Facts {
  int offset = 0;  // in Source::code()
  int depth = 1;
  int terms = 1;              // counted as a tree
  IndexSet indices = 0;       // anywhere below it
  IndexSet bare_indices = 0;  // those outside any subscript
  bool reads = false;         // whether a tensor is read anywhere below it
};

// Only for a node that was made here.
const Facts& facts_of(const Node& node);

// The type of arithmetic on the two.
ScalarType promote(ScalarType left, ScalarType right);
// The type in which that arithmetic is carried out: float32 for a 16-bit float, int32 for bool.
ScalarType working_type(ScalarType type);

// Makes nodes that messages will place at `offset`.
class Builder {
 public:
  explicit Builder(int offset) : offset_(offset) {}

  // An integer wraps into its type.
  Expression integer(ScalarType type, int64_t value) const;
  Expression real(ScalarType type, double value) const;
  // What a reduction in `type` starts from, and 0 for kNone. A 16-bit float's is a float32.
  Expression identity(Reduction reduction, ScalarType type) const;
  Expression index(int position) const;
  Expression read(int tensor, ScalarType type, std::vector<Expression> subscripts) const;
  Expression cast(ScalarType type, Expression operand) const;
  Expression call(const std::string& function, std::vector<Expression> operands) const;
  // Any other operation, on operands of the types that it needs. A division by zero, and int32 or
  // int64 arithmetic that overflows, stay unfolded so that check_arithmetic() finds them.
  Expression apply(Operation operation, std::vector<Expression> operands) const;

 private:
  Expression finish(Node node) const;
  Expression fold_cast(ScalarType type, const Node& constant) const;

  int offset_;
};

}  // namespace tctune::lang
