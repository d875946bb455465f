// These choose with ?: where min and max would do, since those turn a NaN into a number.
#include "codegen/onnx/operators/pointwise.h"

namespace tctune::onnx {
namespace {

Expression between_zero_and_one(const Expression& x) {
  return select(x < 0, 0, select(x > 1, 1, x));
}

Expression relu(const Expression& x, const Call&) { return select(x < 0, 0, x); }

Expression leaky_relu(const Expression& x, const Call& call) {
  return select(x < 0, call.real("alpha", 0.01) * x, x);
}

Expression thresholded_relu(const Expression& x, const Call& call) {
  return select(x > call.real("alpha", 1), x, 0);
}

Expression elu(const Expression& x, const Call& call) {
  return select(x < 0, call.real("alpha", 1) * builtin("expm1", {x}), x);
}

Expression selu(const Expression& x, const Call& call) {
  const bool is_first_version = call.opset() < 6;
  const double alpha = call.real("alpha", is_first_version ? 1.6732 : 1.6732632423543772);
  const double gamma = call.real("gamma", is_first_version ? 1.0507 : 1.0507009873554805);
  return gamma * select(x < 0, alpha * builtin("expm1", {x}), x);
}

Expression celu(const Expression& x, const Call& call) {
  const double alpha = call.real("alpha", 1);
  return select(x < 0, alpha * builtin("expm1", {x / alpha}), x);
}

// Where the exponential overflows, the quotient is rightly zero.
Expression sigmoid(const Expression& x, const Call&) { return 1 / (1 + builtin("exp", {-x})); }

Expression swish(const Expression& x, const Call& call) {
  return x * sigmoid(call.real("alpha", 1) * x, call);
}

Expression hard_sigmoid(const Expression& x, const Call& call) {
  return between_zero_and_one(call.real("alpha", 0.2) * x + call.real("beta", 0.5));
}

Expression hard_swish(const Expression& x, const Call&) {
  return x * between_zero_and_one(x / 6 + 0.5);
}

Expression softplus(const Expression& x, const Call&) {
  return greatest(x, 0) + builtin("log1p", {builtin("exp", {-absolute(x)})});
}

Expression softsign(const Expression& x, const Call&) { return x / (1 + absolute(x)); }

Expression mish(const Expression& x, const Call& call) {
  return x * builtin("tanh", {softplus(x, call)});
}

// The constants are formulas so that a double gets all its digits.
Expression gelu(const Expression& x, const Call& call) {
  if (call.text("approximate", "none") == "none") {
    return 0.5 * x * (1 + builtin("erf", {x * builtin("sqrt", {number_like(x, 0.5)})}));
  }
  const Expression scale = builtin("sqrt", {2 / builtin("acos", {number_like(x, -1)})});
  const Expression cubic = number_like(x, 44715) / 1000000 * x * x * x;
  return 0.5 * x * (1 + builtin("tanh", {scale * (x + cubic)}));
}

Expression shrink(const Expression& input, const Call& call) {
  const Expression x = is_float(input->type) ? input : cast(ScalarType::kFloat64, input);
  const double threshold = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  return select(x < -threshold, x + bias, select(x > threshold, x - bias, 0));
}

Tensors lower_prelu(const Call& call) {
  const Tensor& input = call.input(0, Types::kNumbers);
  Tensor slope = call.input_like(1, input);
  // Before broadcasting came in, a slope was one number for each channel.
  if (call.opset() < 7 && slope.rank() == 1 && input.rank() > 2) {
    slope = reshaped(slope, replaced(Shape(input.rank() - 1, 1), 0, slope.count()));
  }
  const Elements x({input});
  const Expression value = select(x[0] < 0, widened(slope.broadcast(x.axes)) * x[0], x[0]);
  return {call.draft().assign(x.axes, cast(input.type(), value))};
}

// The upper bound wins where the two cross.
Expression clip(const Expression& x, const Call& call) {
  const auto bound = [&](int position, const char* name) -> std::optional<Expression> {
    if (call.attribute(name) != nullptr) {
      require(!call.has_input(position), "it has {} both as an attribute and as an input", name);
      return number_like(x, call.real(name, 0));
    }
    if (call.has_input(position)) return widened(call.scalar_like(position, call.input(0)));
    return std::nullopt;
  };
  Expression value = x;
  if (const auto low = bound(1, "min")) value = select(value < *low, *low, value);
  if (const auto high = bound(2, "max")) value = select(value > *high, *high, value);
  return value;
}

}  // namespace

Operators activation_operators() {
  return {
      {"Celu", mapped<Types::kFloats, celu>, 1, {real("alpha")}},
      {"Clip", mapped<Types::kNumbers, clip>, 3, {real("min"), real("max")}},
      {"Elu", mapped<Types::kFloats, elu>, 1, {real("alpha")}},
      {"Gelu", mapped<Types::kFloats, gelu>, 1, {word("approximate", "none|tanh")}},
      {"HardSigmoid", mapped<Types::kFloats, hard_sigmoid>, 1, {real("alpha"), real("beta")}},
      {"HardSwish", mapped<Types::kFloats, hard_swish>},
      {"LeakyRelu", mapped<Types::kFloats, leaky_relu>, 1, {real("alpha")}},
      {"Mish", mapped<Types::kFloats, mish>},
      {"PRelu", lower_prelu, 2},
      {"Relu", mapped<Types::kNumbers, relu>},
      {"Selu", mapped<Types::kFloats, selu>, 1, {real("alpha"), real("gamma")}},
      {"Shrink", mapped<Types::kNumbers, shrink>, 1, {real("bias"), real("lambd")}},
      {"Sigmoid", mapped<Types::kFloats, sigmoid>},
      {"Softplus", mapped<Types::kFloats, softplus>},
      {"Softsign", mapped<Types::kFloats, softsign>},
      {"Swish", mapped<Types::kFloats, swish>, 1, {real("alpha")}},
      {"ThresholdedRelu", mapped<Types::kFloats, thresholded_relu>, 1, {real("alpha")}},
  };
}

}  // namespace tctune::onnx
