#pragma once

#include <vector>

#include "tuner/reference/arithmetic.h"

// How far a right kernel's value may be from the reference's, one operation at a time.
namespace tctune::reference {

struct Bounded {
  Expr value;
  // A float64, never NaN, and infinite when nothing is known. Undefined when it is zero whatever
  // the inputs. A value that is not finite and has a finite error is certain.
  Expr error;

  Expr error_or_zero() const { return error.defined() ? error : real(0); }
};

// The size of a value as a float64, and 0 if it is not finite.
Expr finite_size(const Expr& value);
// An error with NaN made infinite, as the product of zero and an unbounded error should be.
Expr or_unbounded(const Expr& error);
Expr is_nonzero(const Expr& error);
// On magnitudes, with NaN above all.
Expr at_most(const Expr& a, const Expr& b);
// The distance between two values: 0 for two NaNs, and infinite for one.
Expr gap(const Expr& a, const Expr& b);

// Half the distance from 1 to the next float.
double unit_roundoff(ScalarType type);
// What one operation may lose to underflow.
double underflow_loss(ScalarType type, lang::Numerics numerics);

// The error of `value`, which is `node` applied to the operands. Not for a kRead.
Expr error_of(const lang::Node& node, const Expr& value, const std::vector<Bounded>& operands,
              lang::Numerics numerics);

// An integer whose error reaches past its type's ends may wrap to anywhere.
Expr unless_it_may_wrap(const Bounded& integer, ScalarType type);

// A float32 operand as a tensor core may take it.
Bounded as_tf32(const Bounded& operand);

}  // namespace tctune::reference
