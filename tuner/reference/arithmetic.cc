#include "tuner/reference/arithmetic.h"

#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "tuner/reference/builtins.h"
#include "tuner/reference/structure.h"

namespace tctune::reference {
namespace {

using Halide::cast;
using Halide::reinterpret;
using Halide::select;
using Halide::Type;
using Halide::Internal::Call;
using Halide::Internal::make_const;
using lang::Operation;

constexpr const char* kCallName = "tctune_call_builtin";
constexpr const char* kSpreadName = "tctune_builtin_spread";

Expr as_unsigned(const Expr& value) {
  return value.type().is_uint() ? value : reinterpret(Halide::UInt(value.type().bits()), value);
}

Expr as_type(Type type, const Expr& bits) {
  return bits.type() == type ? bits : reinterpret(type, bits);
}

Expr sign_mask(Type type) { return Halide::Int(type.bits()).min(); }

Expr infinity_bits(Type type) {
  return make_const(Halide::Int(type.bits()),
                    type.bits() == 32 ? int64_t{0x7f800000} : int64_t{0x7ff0000000000000});
}

// An integer that orders as the float does, with -0 below +0.
Expr order_key(const Expr& value) {
  const Expr bits = bits_of(value);
  return bits ^ ((bits >> (value.type().bits() - 1)) & bits.type().max());
}

Expr round_to_half_precision(const Expr& value, ScalarType type) {
  const bool is_bfloat = type == ScalarType::kBFloat16;
  const Expr size = absolute(widen(value));
  const Expr size_bits = bits_of(size);
  const auto bits = [](double constant) { return Expr(std::bit_cast<int64_t>(constant)); };
  // Adding a number whose last place is the result's makes the hardware round to even.
  const Expr binade = clamp(size_bits & infinity_bits(size.type()),
                            bits(is_bfloat ? 0x1p-126 : 0x1p-14), bits(0x1p200));
  const Expr shifter =
      reinterpret<double>(binade) * real(std::ldexp(1.0, 53 - significand_bits(type)));
  const Expr rounded = (size + shifter) - shifter;
  const Expr overflows =
      size_bits >= bits(is_bfloat ? 0x1.ffp127 : 65520.0) && !is_not_a_number(size);
  const Expr result = select(overflows, infinity_bits(size.type()), magnitude_bits(rounded));
  return cast<float>(
      reinterpret<double>(result | (bits_of(widen(value)) & sign_mask(size.type()))));
}

Expr saturate(const Expr& value, ScalarType type) {
  const Type target = value_type(type);
  const Expr wide = widen(value);
  const double beyond = std::ldexp(1.0, target.bits() - (target.is_int() ? 1 : 0));
  const Expr too_low = apply(Operation::kLessOrEqual, wide, real(range_of_type(type).low));
  const Expr too_high = apply(Operation::kLessOrEqual, real(beyond), wide);
  const Expr safe = select(too_low || too_high || is_not_a_number(wide), real(0), wide);
  return choose(too_low, target.min(), choose(too_high, target.max(), cast(target, safe)));
}

// On unsigned magnitudes the smallest integer and a divisor of -1 are no special cases.
Expr divide_integers(Operation operation, const Expr& a, const Expr& b) {
  const auto magnitude = [](const Expr& x) { return as_unsigned(select(x < 0, negate(x), x)); };
  const Expr divisor = max(magnitude(b), 1);
  const Expr quotient = magnitude(a) / divisor;
  const Expr remainder = magnitude(a) - quotient * divisor;
  const Expr goes_further = a < 0 && remainder != 0;
  if (operation == Operation::kRemainder) {
    return as_type(a.type(), select(goes_further, divisor - remainder, remainder));
  }
  const Expr steps = as_type(a.type(), select(goes_further, quotient + 1, quotient));
  return select(b == 0, make_const(a.type(), 0), (a < 0) != (b < 0), negate(steps), steps);
}

Expr apply_to_integers(Operation operation, const Expr& a, const Expr& b) {
  const Type type = a.type();
  switch (operation) {
    case Operation::kAdd:
      return as_type(type, as_unsigned(a) + as_unsigned(b));
    case Operation::kSubtract:
      return as_type(type, as_unsigned(a) - as_unsigned(b));
    case Operation::kMultiply:
      return as_type(type, as_unsigned(a) * as_unsigned(b));
    case Operation::kDivide:
    case Operation::kRemainder:
      return divide_integers(operation, a, b);
    case Operation::kMinimum:
      return min(a, b);
    case Operation::kMaximum:
      return max(a, b);
    case Operation::kLess:
      return a < b;
    case Operation::kLessOrEqual:
      return a <= b;
    case Operation::kEqual:
      return a == b;
    case Operation::kNotEqual:
      return a != b;
    default:
      throw std::logic_error("not a binary operation on integers");
  }
}

Expr compare_floats(Operation operation, const Expr& a, const Expr& b) {
  if (operation == Operation::kNotEqual) return !compare_floats(Operation::kEqual, a, b);
  const Expr ordered = !is_not_a_number(a) && !is_not_a_number(b);
  const Expr zeros = (magnitude_bits(a) | magnitude_bits(b)) == 0;
  const Expr by_key = apply_to_integers(operation, order_key(a), order_key(b));
  return ordered && (operation == Operation::kLess ? by_key && !zeros : by_key || zeros);
}

Expr apply_to_floats(Operation operation, const Expr& a, const Expr& b) {
  switch (operation) {
    case Operation::kAdd:
      return a + b;
    case Operation::kSubtract:
      return a - b;
    case Operation::kMultiply:
      return a * b;
    case Operation::kDivide:
      return a / b;
    case Operation::kMinimum:
    case Operation::kMaximum: {
      const Expr b_wins = operation == Operation::kMinimum ? order_key(b) < order_key(a)
                                                           : order_key(a) < order_key(b);
      return select(is_not_a_number(a) || (b_wins && !is_not_a_number(b)), b, a);
    }
    default:
      return compare_floats(operation, a, b);
  }
}

// Marks each float operation. A mark on the whole would miss the shared parts, which Halide lifts
// out of it.
class StrictMarker : public Halide::Internal::IRGraphMutator {
 public:
  using IRGraphMutator::mutate;

  Expr mutate(const Expr& expression) override {
    Expr inner = IRGraphMutator::mutate(expression);
    if (!inner.type().is_float()) return inner;
    return marked_.try_emplace(inner, strict_float(inner)).first->second;
  }

 private:
  std::map<Expr, Expr, Halide::ExprCompare> marked_;
};

void append_padded(std::vector<Expr>& list, const std::vector<Expr>& arguments) {
  for (size_t position = 0; position < 4; ++position) {
    list.push_back(position < arguments.size() ? widen(arguments[position]) : real(0));
  }
}

}  // namespace

Type value_type(ScalarType type) {
  if (type == ScalarType::kBool) return Halide::Bool();
  if (is_half_precision(type)) return Halide::Float(32);
  const int bits = 8 * byte_size(type);
  if (is_float(type)) return Halide::Float(bits);
  return is_signed_integer(type) ? Halide::Int(bits) : Halide::UInt(bits);
}

Type storage_type(ScalarType type) {
  const bool as_bits = type == ScalarType::kBool || is_half_precision(type);
  return as_bits ? Halide::UInt(8 * byte_size(type)) : value_type(type);
}

Expr from_storage(const Expr& stored, ScalarType type) {
  if (type == ScalarType::kBool) return stored != 0;
  if (!is_half_precision(type)) return stored;
  const Expr bits = cast<uint32_t>(stored);
  if (type == ScalarType::kBFloat16) return reinterpret<float>(bits << 16);
  const Expr size = (bits & 0x7fff) << 13;
  const Expr rebiased = reinterpret<float>(size) * real(0x1p112, Halide::Float(32));
  const Expr result = select(size >= 0x0f800000, size | 0x7f800000, as_unsigned(rebiased));
  return reinterpret<float>(result | ((bits & 0x8000) << 16));
}

Expr to_storage(const Expr& value, ScalarType type) {
  if (!is_half_precision(type)) return cast(storage_type(type), value);
  const Expr bits = as_unsigned(value);
  if (type == ScalarType::kBFloat16) return cast<uint16_t>(bits >> 16);
  // The mask leaves infinities and NaNs, which the product does not change, as they should be.
  const Expr size = as_unsigned(value * real(0x1p-112, Halide::Float(32))) >> 13 & 0x7fff;
  return cast<uint16_t>(size | (bits >> 16 & 0x8000));
}

Expr sealed(const Expr& expression) {
  return Halide::Internal::common_subexpression_elimination(StrictMarker().mutate(expression));
}

Expr real(double value, Type type) {
  // Halide takes a NaN constant to equal any other constant, and -0 to equal 0.
  if (std::isfinite(value) && (value != 0 || !std::signbit(value))) return make_const(type, value);
  if (type.bits() == 64) return reinterpret(type, Expr(std::bit_cast<uint64_t>(value)));
  return reinterpret(type, Expr(std::bit_cast<uint32_t>(static_cast<float>(value))));
}

Expr infinity(Type type) { return real(std::numeric_limits<double>::infinity(), type); }

Expr widen(const Expr& value) { return cast<double>(value); }

Expr convert(const Expr& value, ScalarType type) {
  const Type source = value.type();
  const Type target = value_type(type);
  if (is_half_precision(type)) return round_to_half_precision(value, type);
  if (source == target) return value;
  if (target.is_bool()) return source.is_float() ? magnitude_bits(value) != 0 : value != 0;
  if (target.is_float() || source.is_bool()) return cast(target, value);
  if (source.is_float()) return saturate(value, type);
  if (target.can_represent(source)) return cast(target, value);
  return as_type(target, cast(Halide::UInt(target.bits()), value));
}

Expr bits_of(const Expr& value) { return reinterpret(Halide::Int(value.type().bits()), value); }

Expr magnitude_bits(const Expr& value) {
  return bits_of(value) & Halide::Int(value.type().bits()).max();
}

Expr is_not_a_number(const Expr& value) {
  return magnitude_bits(value) > infinity_bits(value.type());
}

Expr is_finite_number(const Expr& value) {
  return magnitude_bits(value) < infinity_bits(value.type());
}

Expr absolute(const Expr& value) { return reinterpret(value.type(), magnitude_bits(value)); }

Expr negate(const Expr& value) {
  const Type type = value.type();
  if (type.is_float()) return reinterpret(type, bits_of(value) ^ sign_mask(type));
  return as_type(type, make_const(Halide::UInt(type.bits()), 0) - as_unsigned(value));
}

Expr choose(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  const Type type = if_true.type();
  if (type != Halide::Int(64)) return select(condition, if_true, if_false);
  // Halide's simplifier can take a choice between the ends of int64 for a constant.
  return as_type(type, select(condition, as_unsigned(if_true), as_unsigned(if_false)));
}

Expr apply(Operation operation, const Expr& a, const Expr& b) {
  if (a.type().is_float()) return apply_to_floats(operation, a, b);
  if (a.type().is_bool()) return apply_to_integers(operation, cast<uint8_t>(a), cast<uint8_t>(b));
  return apply_to_integers(operation, a, b);
}

Expr call(int builtin, const std::vector<Expr>& arguments) {
  const Type type = arguments[0].type();
  std::vector<Expr> list = {builtin, type.bits() == 32 ? 1 : 0};
  append_padded(list, arguments);
  return cast(type, Call::make(Halide::Float(64), kCallName, list, Call::PureExtern));
}

Expr call_spread(int builtin, const Expr& result, const std::vector<Expr>& arguments,
                 const std::vector<Expr>& errors) {
  std::vector<Expr> list = {builtin, result.type().bits() == 32 ? 1 : 0, widen(result)};
  append_padded(list, arguments);
  append_padded(list, errors);
  return Call::make(Halide::Float(64), kSpreadName, list, Call::PureExtern);
}

std::map<std::string, Halide::JITExtern> builtin_externs() {
  return {{kCallName, Halide::JITExtern(&call_builtin)},
          {kSpreadName, Halide::JITExtern(&builtin_spread)}};
}

}  // namespace tctune::reference
