#pragma once

#include "codegen/lang/program.h"

// What Operation says of single values, for everything that computes them on the host.
namespace tctune::lang {

// Holds any value of any integer type.
__extension__ using WideInteger = __int128;

// As in a constant Node, the type says which member counts, and the other is zero.
struct Scalar {
  int64_t integer = 0;
  double real = 0;
};

WideInteger widened(int64_t integer, ScalarType type);

// Rounded or wrapped into the type.
Scalar normalized(Scalar value, ScalarType type);

// Operation::kCast.
Scalar converted(Scalar value, ScalarType from, ScalarType to);

// The operations from kNegate to kOr, before the result wraps. A product of two uint64 is right in
// its low bits alone.
WideInteger exact_result(Operation operation, WideInteger left, WideInteger right);

// The same operations, before the result is normalized. `type` is the operands', and an operation
// on one operand ignores `right`.
Scalar unrounded_result(Operation operation, ScalarType type, Scalar left, Scalar right);

constexpr bool is_comparison(Operation operation) {
  return operation >= Operation::kLess && operation <= Operation::kNotEqual;
}

}  // namespace tctune::lang
