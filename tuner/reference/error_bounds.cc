#include "tuner/reference/error_bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tuner/reference/builtins.h"
#include "tuner/reference/structure.h"

namespace tctune::reference {
namespace {

using Halide::select;
using lang::Node;
using lang::Numerics;
using lang::Operation;

// The sum of errors of which either may be undefined.
Expr plus(const Expr& a, const Expr& b) {
  if (a.defined() && b.defined()) return a + b;
  return a.defined() ? a : b;
}

Expr only_if(const Expr& condition, const Expr& error) { return select(condition, error, real(0)); }

// Infinite if the error is, and otherwise zero, once it has been through or_unbounded.
Expr if_unbounded(const Expr& error) { return error * real(0); }

class Rules {
 public:
  Rules(const Node& node, const Expr& value, const std::vector<Bounded>& operands,
        Numerics numerics)
      : node_(node),
        value_(value),
        operands_(operands),
        a_(operands.front()),
        b_(operands.back()),
        numerics_(numerics),
        approximate_(numerics == Numerics::kFast && node.type == ScalarType::kFloat32) {
    for (const Bounded& operand : operands) inherited_ = plus(inherited_, operand.error);
  }

  Expr error() const {
    // These may differ from the reference even on equal operands.
    if (node_.operation == Operation::kCall) return of_call();
    if (is_float(node_.type) && node_.operation == Operation::kMultiply) return of_product();
    if (is_float(node_.type) && node_.operation == Operation::kDivide) return of_quotient();
    if (!inherited_.defined()) return {};
    switch (node_.operation) {
      case Operation::kCast:
        return of_cast();
      case Operation::kMinimum:
      case Operation::kMaximum:
        return of_extremum();
      case Operation::kLess:
      case Operation::kLessOrEqual:
      case Operation::kEqual:
      case Operation::kNotEqual:
        return either_way_within(widen(a_.value) - widen(b_.value));
      case Operation::kNot:
        return inherited_;
      case Operation::kAnd:
      case Operation::kOr:
        return of_logic();
      case Operation::kSelect:
        return of_selection();
      default:
        if (!is_float(node_.type)) return of_integer_arithmetic();
        return node_.operation == Operation::kNegate ? inherited_ : inherited_ + rounding_apart(2);
    }
  }

 private:
  Expr roundings(double count) const {
    return real(count * unit_roundoff(node_.type)) * finite_size(value_) +
           real(std::ceil(count / 2) * underflow_loss(node_.type, numerics_));
  }

  // A correctly rounded operation gives the same result from the same operands. From others, the
  // kernel's rounding and the reference's both count.
  Expr rounding_apart(double count) const {
    return inherited_.defined() ? only_if(is_nonzero(inherited_), roundings(count)) : Expr();
  }

  Expr flushing() const {
    if (!approximate_) return {};
    return only_if(at_most(widen(value_), real(0x1p-126)), finite_size(value_));
  }

  Expr spread_of_product() const {
    if (!inherited_.defined()) return {};
    Expr spread;
    if (a_.error.defined()) spread = a_.error * (finite_size(b_.value) + b_.error_or_zero());
    if (b_.error.defined()) spread = plus(spread, b_.error * finite_size(a_.value));
    return or_unbounded(spread);
  }

  // An fma takes the product before it is rounded.
  Expr of_product() const {
    const auto is_short = [](const Expr& x) { return (bits_of(x) & ((1 << 27) - 1)) == 0; };
    const Expr is_rounded =
        node_.type == ScalarType::kFloat32
            ? bits_of(widen(a_.value) * widen(b_.value)) != bits_of(widen(value_))
            : !is_short(a_.value) || !is_short(b_.value);
    Expr residue = plus(only_if(is_rounded, roundings(2)), flushing());
    if (!inherited_.defined()) return residue;
    // Infinity times what may be zero or of either sign could be anything.
    const auto may_be_zero = [](const Bounded& x) {
      if (!x.error.defined()) return Halide::Internal::const_false();
      return is_nonzero(x.error) && at_most(widen(x.value), x.error);
    };
    const Expr lost = !is_finite_number(value_) && (may_be_zero(a_) || may_be_zero(b_));
    return select(lost, infinity(), is_nonzero(inherited_), spread_of_product() + roundings(2),
                  residue);
  }

  Expr of_quotient() const {
    const Node& divisor = *node_.operands[1];
    const bool only_scales =
        divisor.operation == Operation::kConstant && std::abs(divisor.real) == grain_of(divisor);
    Expr own = approximate_ && !only_scales ? roundings(6) : plus(rounding_apart(3), flushing());
    if (!inherited_.defined()) return own;
    const Expr least_divisor = max(absolute(widen(b_.value)) - b_.error_or_zero(), real(0));
    const Expr spread =
        (a_.error_or_zero() + finite_size(value_) * b_.error_or_zero()) / least_divisor;
    return only_if(is_nonzero(inherited_), or_unbounded(spread)) + own;
  }

  Expr of_cast() const {
    const ScalarType source = node_.operands[0]->type;
    if (node_.type == ScalarType::kBool) return either_way_within(widen(a_.value));
    if (source == ScalarType::kBool) return inherited_;
    if (!is_float(source) && !is_float(node_.type)) {
      return unless_it_may_wrap({value_, inherited_}, node_.type);
    }
    if (is_float(source) && is_float(node_.type) && byte_size(node_.type) > byte_size(source)) {
      return inherited_;
    }
    // Rounding is monotonic, so the ends of the interval give the ends of the result.
    const Expr low = convert(widen(a_.value) - inherited_, node_.type);
    const Expr high = convert(widen(a_.value) + inherited_, node_.type);
    const Expr reach = max(gap(low, value_), gap(high, value_));
    return only_if(is_nonzero(inherited_), or_unbounded(reach + if_unbounded(inherited_)));
  }

  // The loser's error counts only as far as it reaches past the winner.
  Expr of_extremum() const {
    Expr error = real(0);
    for (const Bounded& operand : operands_) {
      if (!operand.error.defined()) continue;
      const Expr behind = widen(value_) - widen(operand.value);
      const Expr largest = real(std::numeric_limits<double>::max());
      error =
          max(error, operand.error - select(is_finite_number(behind), absolute(behind), largest));
    }
    return error;
  }

  Expr either_way_within(const Expr& distance) const {
    const Expr near = at_most(distance, inherited_) || !is_finite_number(inherited_);
    return only_if(is_nonzero(inherited_) && near, real(1));
  }

  Expr of_logic() const {
    const auto decides = [&](const Bounded& x) {
      return !is_nonzero(x.error_or_zero()) &&
             (node_.operation == Operation::kOr ? x.value : !x.value);
    };
    return only_if(is_nonzero(inherited_) && !decides(a_) && !decides(b_), real(1));
  }

  Expr of_selection() const {
    const Bounded& if_true = operands_[1];
    Expr chosen = select(a_.value, if_true.error_or_zero(), b_.error_or_zero());
    if (!a_.error.defined()) return chosen;
    const Expr either =
        gap(if_true.value, b_.value) + max(if_true.error_or_zero(), b_.error_or_zero());
    return select(is_nonzero(a_.error), either, chosen);
  }

  Expr of_integer_arithmetic() const {
    Expr error = inherited_;
    if (node_.operation == Operation::kMultiply) error = spread_of_product();
    if (node_.operation == Operation::kRemainder) error = only_if(is_nonzero(error), infinity());
    if (node_.operation == Operation::kDivide) {
      error = select(is_nonzero(b_.error_or_zero()), infinity(), error);
    }
    return unless_it_may_wrap({value_, error}, node_.type);
  }

  Expr of_call() const {
    const std::string& name = node_.function;
    if (name == "fdivide") return of_quotient();
    if (name == "fmin" || name == "fmax") return inherited_.defined() ? of_extremum() : Expr();
    const int position = find_builtin(name);
    Expr own = inaccuracy(builtin_at(position));
    if (!inherited_.defined()) return own;
    return plus(or_unbounded(spread_of_call(position) + if_unbounded(inherited_)), own);
  }

  Expr spread_of_call(int position) const {
    const Builtin& builtin = builtin_at(position);
    if (builtin.largest_slope > 0) return real(builtin.largest_slope) * inherited_;
    if (builtin.name == "exp" || builtin.name == "exp2") {
      // This is the hot loop of a softmax. A large error is harmless in a mask such as -1e30.
      const Expr vanishes = apply(Operation::kLess, widen(a_.value) + inherited_, real(-1100));
      return select(at_most(inherited_, real(1)),
                    finite_size(value_) * inherited_ * (1 + inherited_),
                    only_if(!vanishes, infinity()));
    }
    std::vector<Expr> values;
    std::vector<Expr> errors;
    for (const Bounded& operand : operands_) {
      values.push_back(operand.value);
      errors.push_back(operand.error_or_zero());
    }
    return call_spread(position, value_, values, errors);
  }

  Expr inaccuracy(const Builtin& builtin) const {
    const bool single = node_.type == ScalarType::kFloat32;
    const double ulps = single ? builtin.float_ulps : builtin.double_ulps;
    // Fast math may flush the denormal neighbour of zero.
    if (ulps == 0) return builtin.name == "nextafter" ? flushing() : Expr();
    if (ulps == 0.5 && !(approximate_ && builtin.name == "sqrt")) {
      return plus(rounding_apart(2), flushing());
    }
    // The reference's own libm errs too, in float64 only.
    Expr error = roundings(2 * (ulps + (single ? 1 : 4) + (approximate_ ? 4 : 0)));
    if (builtin.absolute_error > 0) error += real(builtin.absolute_error * (single ? 1 : 0x1p-19));
    return approximate_ ? plus(error, approximation(builtin.fast_form)) : error;
  }

  Expr approximation(FastForm form) const {
    const Expr argument = finite_size(a_.value);
    const Expr size = finite_size(value_);
    Expr step = real(0x1p-21);
    switch (form) {
      case FastForm::kSame:
        return {};
      case FastForm::kAbsolute:
        return step;
      case FastForm::kExponential:
        return step * argument * size;
      case FastForm::kPeriodic:
        return step * (1 + argument);
      case FastForm::kTangent:
        return 2 * step * (1 + argument) * (1 + size * size);
      case FastForm::kPower:
        return step * size * finite_size(b_.value) *
               (1 + finite_size(call(find_builtin("log2"), {argument})));
      case FastForm::kTanh:
        return real(0x1p-10) * size;
    }
    return {};
  }

  const Node& node_;
  const Expr& value_;
  const std::vector<Bounded>& operands_;
  const Bounded& a_;
  const Bounded& b_;
  Numerics numerics_;
  bool approximate_;
  Expr inherited_;  // the sum of the operands' errors
};

}  // namespace

Expr finite_size(const Expr& value) {
  if (!value.type().is_float()) return absolute(widen(value));
  const Expr bits = magnitude_bits(value);
  return widen(
      reinterpret(value.type(), select(is_finite_number(value), bits, cast(bits.type(), 0))));
}

Expr or_unbounded(const Expr& error) {
  return Halide::reinterpret<double>(min(magnitude_bits(error), bits_of(infinity())));
}

Expr is_nonzero(const Expr& error) { return magnitude_bits(error) != 0; }

Expr at_most(const Expr& a, const Expr& b) { return magnitude_bits(a) <= magnitude_bits(b); }

Expr gap(const Expr& a, const Expr& b) {
  const Expr x = widen(a);
  const Expr y = widen(b);
  const Expr same = bits_of(x) == bits_of(y) || (is_not_a_number(x) && is_not_a_number(y));
  return only_if(!same, or_unbounded(x - y));
}

double unit_roundoff(ScalarType type) { return std::ldexp(1.0, -significand_bits(type)); }

double underflow_loss(ScalarType type, Numerics numerics) {
  // The smallest normal float64 keeps slow denormals out of the errors' own arithmetic.
  if (type == ScalarType::kFloat64) return std::numeric_limits<double>::min();
  if (type == ScalarType::kFloat16) return 0x1p-24;
  if (numerics == Numerics::kFast) return 0x1p-126;
  return type == ScalarType::kBFloat16 ? 0x1p-133 : 0x1p-149;
}

Expr error_of(const Node& node, const Expr& value, const std::vector<Bounded>& operands,
              Numerics numerics) {
  return operands.empty() ? Expr() : Rules(node, value, operands, numerics).error();
}

Expr unless_it_may_wrap(const Bounded& integer, ScalarType type) {
  const Interval range = range_of_type(type);
  const Expr value = widen(integer.value);
  const Expr room = min(value - real(range.low), real(range.high) - value);
  return select(at_most(integer.error, room), integer.error, infinity());
}

Bounded as_tf32(const Bounded& operand) {
  const Expr error = operand.error_or_zero();
  const Expr changes = is_nonzero(error) || (bits_of(operand.value) & 0x1fff) != 0;
  // The hardware truncates to 11 bits unless the kernel rounds first.
  const Expr loss = real(0x1p-10) * (finite_size(operand.value) + error) + real(0x1p-136);
  return {operand.value, error + only_if(changes, loss)};
}

}  // namespace tctune::reference
