// Arithmetic, comparisons and logic on tensors that are broadcast together.
#include "codegen/onnx/operators/pointwise.h"

namespace tctune::onnx {
namespace {

using Binary = Expression (*)(const Expression& a, const Expression& b);

// Before opset 7, `axis` said where the dimensions of the second input begin.
Tensor aligned(const Call& call, const Tensor& second) {
  if (call.attribute("axis") == nullptr || second.shape() == call.input(0).shape()) return second;
  const int rank = call.input(0).rank();
  const int after = rank - dimension_of(call.integer("axis"), rank) - second.rank();
  require(after >= 0, "its second input does not fit at the axis {}", call.integer("axis"));
  return reshaped(second, joined(second.shape(), Shape(after, 1)));
}

Elements two_inputs(const Call& call, Types types) {
  const Tensor& first = call.input(0, types);
  return Elements({first, aligned(call, call.input_like(1, first))});
}

Tensors result(const Call& call, const Expressions& axes, const Expression& value) {
  const bool is_bool = value->type == ScalarType::kBool;
  return {call.draft().assign(axes, is_bool ? value : cast(call.input(0).type(), value))};
}

template <Types kTypes, Binary kFormula>
Tensors binary(const Call& call) {
  const Elements x = two_inputs(call, kTypes);
  return result(call, x.axes, kFormula(x[0], x[1]));
}

void check_divisor(const Expression& divisor) {
  require(!is_literal(divisor) || divisor->number.integer != 0, "it divides an integer by zero");
}

// ONNX rounds a quotient towards zero. TC's leaves a remainder that is never negative.
Expression divide(const Expression& a, const Expression& b) {
  if (is_float(a->type)) return a / b;
  check_divisor(b);
  if (!is_signed_integer(a->type)) return a / b;
  return select(a < 0 && unequal(a % b, 0), a / b + select(b < 0, number_like(a, -1), 1), a / b);
}

// With `fmod` the result has the sign of the dividend, and otherwise that of the divisor.
Tensors lower_mod(const Call& call) {
  const Elements x = two_inputs(call, Types::kNumbers);
  const Expression& a = x[0];
  const Expression& b = x[1];
  const bool truncates = call.integer("fmod", 0) != 0;
  if (is_float(a->type)) {
    const Expression rest = builtin("fmod", {a, b});
    if (truncates) return result(call, x.axes, rest);
    return result(call, x.axes,
                  select(equal(rest, 0), builtin("copysign", {0, b}),
                         select(unequal(rest < 0, b < 0), rest + b, rest)));
  }
  check_divisor(b);
  const Expression rest = a % b;
  if (!is_signed_integer(a->type)) return result(call, x.axes, rest);
  const Expression is_negative = (truncates ? a : b) < 0 && unequal(rest, 0);
  return result(call, x.axes, select(is_negative, rest + select(b < 0, b, -b), rest));
}

// Exact, which a power of doubles is not. Past 63 factors only 0, 1 and -1 have a power in range.
Tensor integer_power(const Call& call, const Elements& x) {
  const Expression& base = x[0];
  const Expression exponent = cast(ScalarType::kInt64, x[1]);
  const Expression factors = select(exponent < 0 || exponent > 63, 62 + exponent % 2, exponent);
  const Expression factor = select(exponent < 0 && unequal(absolute(base), 1), 0, base);
  const Expression step = axis("t", 63);
  return call.draft().reduce(Reduction::kProduct, x.axes, {step},
                             select(cast(ScalarType::kInt64, step) < factors, factor, 1));
}

Tensors lower_pow(const Call& call) {
  const Elements x({call.input(0, Types::kNumbers), aligned(call, call.input(1, Types::kNumbers))});
  const Expression known = cast(ScalarType::kFloat64, x[1]);
  for (int factors = 1; is_literal(known) && factors <= 3; ++factors) {
    if (known->number.real != factors) continue;
    return result(call, x.axes, x[0] * (factors > 1 ? x[0] : 1) * (factors > 2 ? x[0] : 1));
  }
  if (!is_float(x[0]->type) && !is_float(x[1]->type)) return {integer_power(call, x)};
  const bool is_wide = x[0]->type != ScalarType::kFloat32 || x[1]->type == ScalarType::kFloat64;
  const ScalarType type = is_wide ? ScalarType::kFloat64 : ScalarType::kFloat32;
  const Expression exponent = cast(type, x[1]);
  const Expression power = builtin("pow", {cast(type, x[0]), exponent});
  if (is_float(x[0]->type)) return result(call, x.axes, power);
  // A whole power that came out a little low must not lose a unit to the cast.
  const Expression is_whole = exponent >= 0 && equal(exponent, builtin("trunc", {exponent}));
  return result(call, x.axes, select(is_whole, builtin("round", {power}), power));
}

// Unlike TC's min and max, these keep a NaN.
Expression larger(const Expression& a, const Expression& b) {
  return is_float(a->type) ? select(a > b || is_nan(a), a, b) : greatest(a, b);
}
Expression smaller(const Expression& a, const Expression& b) {
  return is_float(a->type) ? select(a < b || is_nan(a), a, b) : least(a, b);
}

// A statement for each pair keeps them short however many inputs there are.
Elements fold_inputs(const Call& call, Types types, Binary combine) {
  const Tensor& first = call.input(0, types);
  Elements total({first});
  for (int position = 1; position < call.input_count(); ++position) {
    const Tensor so_far =
        position == 1 ? first : call.draft().assign(total.axes, total[0], "partial");
    total = Elements({so_far, call.input_like(position, first)});
    total.values = {combine(total[0], total[1])};
  }
  return total;
}

template <Binary kFormula>
Tensors variadic(const Call& call) {
  const Elements total = fold_inputs(call, Types::kNumbers, kFormula);
  return result(call, total.axes, total[0]);
}

Tensors lower_mean(const Call& call) {
  const Elements total = fold_inputs(call, Types::kFloats, operator+);
  return result(call, total.axes, total[0] / call.input_count());
}

Tensors lower_where(const Call& call) {
  const Tensor& yes = call.input(1);
  const Elements x({call.input(0, Types::kBool), yes, call.input_like(2, yes)});
  return {call.draft().assign(x.axes, cast(yes.type(), select(x[0], x[1], x[2])))};
}

}  // namespace

Operators arithmetic_operators() {
  const std::vector<AttributeRule> legacy = {integer("axis"), flag("broadcast")};
  return {
      {"Add", binary<Types::kNumbers, (operator+)>, 2, legacy},
      {"And", binary<Types::kBool, (operator&&)>, 2, legacy},
      {"Div", binary<Types::kNumbers, divide>, 2, legacy},
      {"Equal", binary<Types::kAny, equal>, 2, legacy},
      {"Greater", binary<Types::kNumbers, (operator>)>, 2, legacy},
      {"GreaterOrEqual", binary<Types::kNumbers, (operator>=)>, 2},
      {"Less", binary<Types::kNumbers, (operator<)>, 2, legacy},
      {"LessOrEqual", binary<Types::kNumbers, (operator<=)>, 2},
      {"Max", variadic<larger>, kMany},
      {"Mean", lower_mean, kMany},
      {"Min", variadic<smaller>, kMany},
      {"Mod", lower_mod, 2, {flag("fmod")}},
      {"Mul", binary<Types::kNumbers, (operator*)>, 2, legacy},
      {"Or", binary<Types::kBool, (operator||)>, 2, legacy},
      {"Pow", lower_pow, 2, legacy},
      {"Sub", binary<Types::kNumbers, (operator-)>, 2, legacy},
      {"Sum", variadic<(operator+)>, kMany},
      {"Where", lower_where, 3},
      {"Xor", binary<Types::kBool, unequal>, 2, legacy},
  };
}

}  // namespace tctune::onnx
