#include "codegen/lang/intervals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace tctune::lang {
namespace {

constexpr Number kInfinity = std::numeric_limits<Number>::infinity();
constexpr Interval kAnything = {-kInfinity, kInfinity};

bool is_finite(const Interval& interval) {
  return std::isfinite(interval.low) && std::isfinite(interval.high);
}

Number magnitude(const Interval& interval) { return std::max(-interval.low, interval.high); }

// For a function that is monotonic in each operand while the other is fixed.
template <typename Function>
Interval over_corners(const Interval& left, const Interval& right, Function function) {
  const auto [low, high] =
      std::minmax<Number>({function(left.low, right.low), function(left.low, right.high),
                           function(left.high, right.low), function(left.high, right.high)});
  return {low, high};
}

Number euclidean_quotient(Number left, Number right) {
  if (right == 0) return 0;
  return right > 0 ? std::floor(left / right) : std::ceil(left / right);
}

Interval quotient(ScalarType type, const Interval& left, const Interval& right) {
  if (is_float(type)) {
    return right.contains(0) ? kAnything : over_corners(left, right, std::divides<>());
  }
  if (right.contains(0) && !right.is_point()) return {-magnitude(left), magnitude(left)};
  return over_corners(left, right, euclidean_quotient);
}

Interval remainder(const Interval& left, const Interval& right) {
  if (right.is_point()) {
    if (right.low == 0) return {0, 0};
    const Number times = euclidean_quotient(left.low, right.low);
    if (times == euclidean_quotient(left.high, right.low)) {
      return {left.low - times * right.low, left.high - times * right.low};
    }
  }
  return {0, magnitude(right) - 1};
}

Interval truth(bool always, bool never) { return {always ? 1.0L : 0.0L, never ? 0.0L : 1.0L}; }
Interval negation(const Interval& condition) { return {1 - condition.high, 1 - condition.low}; }

Interval equality(const Interval& left, const Interval& right) {
  return truth(hull(left, right).is_point(), intersect(left, right).empty());
}

Interval minimum(const Interval& left, const Interval& right) {
  return {std::min(left.low, right.low), std::min(left.high, right.high)};
}

Interval maximum(const Interval& left, const Interval& right) {
  return {std::max(left.low, right.low), std::max(left.high, right.high)};
}

// What is left of exact values once they are held in `type`.
Interval rounded_or_wrapped(ScalarType type, const Interval& exact) {
  if (type == ScalarType::kFloat32)
    return {static_cast<float>(exact.low), static_cast<float>(exact.high)};
  if (type == ScalarType::kFloat64)
    return {static_cast<double>(exact.low), static_cast<double>(exact.high)};
  const Interval range = range_of(type);
  if (is_half_precision(type) || magnitude(exact) >= range_of(ScalarType::kUInt64).high)
    return range;
  const Number shift = euclidean_quotient(exact.low - range.low, range.count()) * range.count();
  const Interval shifted = {exact.low - shift, exact.high - shift};
  return range.contains(shifted) ? shifted : range;
}

Interval converted(ScalarType from, ScalarType to, const Interval& value) {
  if (to == ScalarType::kBool) return negation(equality(value, {0, 0}));
  if (from == ScalarType::kInt32 && to == ScalarType::kInt64) return value;
  if (!is_float(from) || is_float(to)) return rounded_or_wrapped(to, value);
  const Interval range = range_of(to);
  return {std::clamp(std::trunc(value.low), range.low, range.high),
          std::clamp(std::trunc(value.high), range.low, range.high)};
}

// Only the builtins that turn up in subscripts, all of them monotonic.
Interval called(const std::string& function, const Interval& first, const Interval& last) {
  if (function == "floor") return {std::floor(first.low), std::floor(first.high)};
  if (function == "ceil") return {std::ceil(first.low), std::ceil(first.high)};
  if (function == "round") return {std::round(first.low), std::round(first.high)};
  if (function == "trunc") return {std::trunc(first.low), std::trunc(first.high)};
  if (function == "sqrt" && first.low >= 0) return {std::sqrt(first.low), std::sqrt(first.high)};
  if (function == "fabs") return {std::max({first.low, -first.high, 0.0L}), magnitude(first)};
  if (function == "fmin") return minimum(first, last);
  if (function == "fmax") return maximum(first, last);
  return kAnything;
}

Interval arithmetic(const Node& node, const Interval& left, const Interval& right) {
  if (!is_finite(left) || !is_finite(right)) return kAnything;
  switch (node.operation) {
    case Operation::kNegate:
      return {-left.high, -left.low};
    case Operation::kAdd:
      return {left.low + right.low, left.high + right.high};
    case Operation::kSubtract:
      return {left.low - right.high, left.high - right.low};
    case Operation::kMultiply:
      return over_corners(left, right, std::multiplies<>());
    case Operation::kDivide:
      return quotient(node.type, left, right);
    default:
      return remainder(left, right);
  }
}

}  // namespace

Interval intersect(const Interval& left, const Interval& right) {
  return {std::max(left.low, right.low), std::min(left.high, right.high)};
}

Interval hull(const Interval& left, const Interval& right) {
  return {std::min(left.low, right.low), std::max(left.high, right.high)};
}

Interval range_of(ScalarType type) {
  if (is_float(type)) return kAnything;
  if (type == ScalarType::kBool) return {0, 1};
  const auto half = static_cast<Number>(uint64_t{1} << (8 * byte_size(type) - 1));
  return is_signed_integer(type) ? Interval{-half, half - 1} : Interval{0, 2 * half - 1};
}

Number number_of(const Node& constant) {
  if (is_float(constant.type)) return constant.real;
  if (constant.type == ScalarType::kUInt64) return static_cast<uint64_t>(constant.integer);
  return constant.integer;
}

Interval interval_from_operands(const Node& node, std::span<const Interval> operands,
                                const Box& box) {
  if (node.operation == Operation::kConstant) return {number_of(node), number_of(node)};
  if (node.operation == Operation::kIndex) return box[node.integer];
  if (node.operation == Operation::kRead) return range_of(node.type);
  const Interval& first = operands.front();
  const Interval& last = operands.back();
  switch (node.operation) {
    case Operation::kCast:
      return converted(node.operands[0]->type, node.type, first);
    case Operation::kMinimum:
    case Operation::kAnd:
      return minimum(first, last);
    case Operation::kMaximum:
    case Operation::kOr:
      return maximum(first, last);
    case Operation::kLess:
      return truth(first.high < last.low, first.low >= last.high);
    case Operation::kLessOrEqual:
      return truth(first.high <= last.low, first.low > last.high);
    case Operation::kEqual:
      return equality(first, last);
    case Operation::kNotEqual:
      return negation(equality(first, last));
    case Operation::kNot:
      return negation(first);
    case Operation::kSelect:
      return first.is_point() ? operands[first.low != 0 ? 1 : 2] : hull(operands[1], operands[2]);
    case Operation::kCall:
      return rounded_or_wrapped(node.type, called(node.function, first, last));
    default: {
      const Interval exact = arithmetic(node, first, last);
      return must_not_overflow(node.type) ? exact : rounded_or_wrapped(node.type, exact);
    }
  }
}

Interval interval_of(const Node& node, const Box& box) {
  std::array<Interval, 4> operands;  // no builtin takes more
  const size_t count = node.operation == Operation::kRead ? 0 : node.operands.size();
  for (size_t position = 0; position < count; ++position) {
    operands[position] = interval_of(*node.operands[position], box);
  }
  return interval_from_operands(node, std::span(operands).first(count), box);
}

}  // namespace tctune::lang
