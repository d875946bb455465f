// Functions of one number, and casts.
#include "codegen/onnx/operators/pointwise.h"

namespace tctune::onnx {
namespace {

// The builtin has the operator's name, in lower case.
Expression namesake(const Expression& x, const Call& call) {
  std::string name = call.node().id.type;
  name[0] += 'a' - 'A';
  return builtin(name, {x});
}

Expression magnitude(const Expression& x, const Call&) { return absolute(x); }
Expression negative(const Expression& x, const Call&) { return -x; }
Expression reciprocal(const Expression& x, const Call&) { return 1 / x; }
Expression opposite(const Expression& x, const Call&) { return !x; }

// ONNX rounds a half to the even neighbour, and TC's builtin away from zero.
Expression round_to_even(const Expression& x, const Call&) {
  const Expression is_tie = equal(absolute(x - builtin("trunc", {x})), 0.5);
  return select(is_tie, 2 * builtin("round", {0.5 * x}), builtin("round", {x}));
}

// Zero and NaN are their own signs.
Expression sign(const Expression& x, const Call&) {
  const bool is_signed = is_float(x->type) || is_signed_integer(x->type);
  return select(x > 0, 1, is_signed ? select(x < 0, -1, x) : x);
}

Tensors lower_is_nan(const Call& call) {
  const Elements x({call.input(0, Types::kFloats)});
  return {call.draft().assign(x.axes, is_nan(x[0]))};
}

Tensors lower_is_inf(const Call& call) {
  const Elements x({call.input(0, Types::kFloats)});
  const Expression above =
      truth(call.integer("detect_positive", 1) != 0) && equal(x[0], infinity());
  const Expression below =
      truth(call.integer("detect_negative", 1) != 0) && equal(x[0], -infinity());
  return {call.draft().assign(x.axes, above || below)};
}

Tensors cast_to(const Call& call, ScalarType type) {
  const Tensor& input = call.input(0);
  const Expressions axes = axes_for(input.shape());
  return {call.draft().assign(axes, cast(type, input.at(axes)))};
}

Tensors lower_cast(const Call& call) { return cast_to(call, *element_type(call.integer("to"))); }
Tensors lower_cast_like(const Call& call) { return cast_to(call, call.input(1).type()); }

}  // namespace

Operators maths_operators() {
  // `saturate` and `round_mode` only bear on 8-bit floats, which are refused.
  Operators operators = {
      {"Abs", mapped<Types::kNumbers, magnitude>},
      {"Cast", lower_cast, 1, {type_code("to"), flag("saturate"), word("round_mode")}},
      {"CastLike", lower_cast_like, 2, {flag("saturate"), word("round_mode")}},
      {"IsInf", lower_is_inf, 1, {flag("detect_negative"), flag("detect_positive")}},
      {"IsNaN", lower_is_nan},
      {"Neg", mapped<Types::kNumbers, negative>},
      {"Not", mapped<Types::kBool, opposite>},
      {"Reciprocal", mapped<Types::kFloats, reciprocal>},
      {"Round", mapped<Types::kFloats, round_to_even>},
      {"Sign", mapped<Types::kNumbers, sign>},
  };
  const auto namesakes = {"Acos",  "Acosh", "Asin", "Asinh", "Atan",  "Atanh", "Ceil",
                          "Cos",   "Cosh",  "Erf",  "Exp",   "Expm1", "Floor", "Log",
                          "Log1p", "Sin",   "Sinh", "Sqrt",  "Tan",   "Tanh"};
  operators.reserve(operators.size() + namesakes.size());
  for (const char* name : namesakes) operators.push_back({name, mapped<Types::kFloats, namesake>});
  return operators;
}

}  // namespace tctune::onnx
