#include "codegen/lang/scalars.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "codegen/lang/intervals.h"

namespace tctune::lang {
namespace {

template <typename Value>
bool holds(Operation comparison, Value left, Value right) {
  if (comparison == Operation::kLess) return left < right;
  if (comparison == Operation::kLessOrEqual) return left <= right;
  return (left == right) == (comparison == Operation::kEqual);
}

double real_result(Operation operation, double left, double right) {
  switch (operation) {
    case Operation::kNegate:
      return -left;
    case Operation::kAdd:
      return left + right;
    case Operation::kSubtract:
      return left - right;
    case Operation::kMultiply:
      return left * right;
    case Operation::kDivide:
      return left / right;
    case Operation::kMinimum:
      return std::fmin(left, right);
    case Operation::kMaximum:
      return std::fmax(left, right);
    default:
      throw std::logic_error("not an operation on floats");
  }
}

int64_t saturated(double real, ScalarType type) {
  if (std::isnan(real)) return 0;
  const Interval range = range_of(type);
  return static_cast<int64_t>(
      static_cast<WideInteger>(std::clamp<Number>(real, range.low, range.high)));
}

}  // namespace

WideInteger widened(int64_t integer, ScalarType type) {
  return type == ScalarType::kUInt64 ? WideInteger{static_cast<uint64_t>(integer)} : integer;
}

Scalar normalized(Scalar value, ScalarType type) {
  switch (type) {
    case ScalarType::kBool:
      return {.integer = value.integer != 0 ? 1 : 0};
    case ScalarType::kFloat16:
      return {.real = from_float16(to_float16(static_cast<float>(value.real)))};
    case ScalarType::kBFloat16:
      return {.real = from_bfloat16(to_bfloat16(static_cast<float>(value.real)))};
    case ScalarType::kFloat32:
      return {.real = static_cast<float>(value.real)};
    case ScalarType::kFloat64:
      return {.real = value.real};
    default:
      break;
  }
  const int spare = 64 - 8 * byte_size(type);
  const uint64_t top = static_cast<uint64_t>(value.integer) << spare;
  return {.integer = is_signed_integer(type) ? static_cast<int64_t>(top) >> spare
                                             : static_cast<int64_t>(top >> spare)};
}

Scalar converted(Scalar value, ScalarType from, ScalarType to) {
  if (is_float(from) == is_float(to)) return normalized(value, to);
  if (to == ScalarType::kBool) return {.integer = value.real != 0 ? 1 : 0};
  if (is_float(from)) return {.integer = saturated(value.real, to)};
  // Not by way of a double, which would round a 64-bit integer twice.
  const auto exact = static_cast<Number>(widened(value.integer, from));
  return normalized(
      {.real = to == ScalarType::kFloat64 ? static_cast<double>(exact) : static_cast<float>(exact)},
      to);
}

WideInteger exact_result(Operation operation, WideInteger left, WideInteger right) {
  if (is_comparison(operation)) return holds(operation, left, right) ? 1 : 0;
  switch (operation) {
    case Operation::kNegate:
      return -left;
    case Operation::kAdd:
      return left + right;
    case Operation::kSubtract:
      return left - right;
    case Operation::kMultiply:  // unsigned, because two uint64 can pass the signed range
      return static_cast<WideInteger>(static_cast<unsigned __int128>(left) * right);
    case Operation::kDivide:
    case Operation::kRemainder: {
      if (right == 0) return 0;
      WideInteger remainder = left % right;
      if (remainder < 0) remainder += right < 0 ? -right : right;
      return operation == Operation::kDivide ? (left - remainder) / right : remainder;
    }
    case Operation::kMinimum:
    case Operation::kAnd:
      return std::min(left, right);
    case Operation::kMaximum:
    case Operation::kOr:
      return std::max(left, right);
    case Operation::kNot:
      return left == 0 ? 1 : 0;
    default:
      throw std::logic_error("not an operation on integers");
  }
}

Scalar unrounded_result(Operation operation, ScalarType type, Scalar left, Scalar right) {
  if (!is_float(type)) {
    return {.integer = static_cast<int64_t>(exact_result(operation, widened(left.integer, type),
                                                         widened(right.integer, type)))};
  }
  if (is_comparison(operation)) return {.integer = holds(operation, left.real, right.real) ? 1 : 0};
  return {.real = real_result(operation, left.real, right.real)};
}

}  // namespace tctune::lang
