// The Reduce family, and other operators that sweep along dimensions.
#include "codegen/onnx/operators/pointwise.h"
#include "codegen/onnx/operators/sweep.h"

namespace tctune::onnx {
namespace {

Expression as_float(const Expression& value) {
  return is_float(value->type) ? value : cast(ScalarType::kFloat64, value);
}

Expression sum(const Sweep& x) { return x.sum(x.element); }
Expression sum_of_squares(const Sweep& x) { return x.sum(x.element * x.element); }
Expression product(const Sweep& x) { return x.reduce(Reduction::kProduct, x.element, "product"); }
Expression maximum(const Sweep& x) { return x.extreme(Reduction::kMaximum); }
Expression minimum(const Sweep& x) { return x.extreme(Reduction::kMinimum); }
Expression l1_norm(const Sweep& x) { return x.sum(absolute(x.element)); }
Expression log_sum(const Sweep& x) { return builtin("log", {x.sum(as_float(x.element))}); }

Expression l2_norm(const Sweep& x) {
  return builtin("sqrt", {x.sum(as_float(x.element) * as_float(x.element))});
}

// That of integers is rounded towards zero.
Expression mean(const Sweep& x) {
  if (is_float(x.element->type)) return x.mean(x.element);
  require(x.length() > 0, "it takes the mean of no integers");
  if (!is_signed_integer(x.element->type)) return x.mean(cast(ScalarType::kUInt64, x.element));
  const Expression total = x.sum(cast(ScalarType::kInt64, x.element));
  return select(total < 0, -(-total / x.length()), total / x.length());
}

Expression log_sum_exp(const Sweep& x) {
  const Expression peak = x.reduce(Reduction::kMaximum, as_float(x.element), "peak");
  const Expression shift = select(is_infinite(peak), 0, peak);
  return builtin("log", {x.sum(builtin("exp", {as_float(x.element) - shift}))}) + shift;
}

Tensors reduce_with(const Call& call, Types types, Expression (*formula)(const Sweep&)) {
  const Tensor& input = call.input(0, types);
  std::vector<int> dimensions =
      dimensions_of(call.integers("axes", 1).value_or(Shape()), input.rank());
  if (dimensions.empty() && call.integer("noop_with_empty_axes", 0) == 0) {
    dimensions = dimensions_between(0, input.rank());
  }
  const Sweep sweep(call.draft(), input, dimensions);
  return {sweep.result(input.type(), formula(sweep), call.integer("keepdims", 1) != 0)};
}

template <auto kFormula, Types kTypes = Types::kNumbers>
Tensors reduction(const Call& call) {
  return reduce_with(call, kTypes, kFormula);
}

template <Reduction kExtreme>
Tensors lower_arg(const Call& call) {
  const Tensor& input = call.input(0, Types::kNumbers);
  const Sweep sweep(call.draft(), input, {dimension_of(call.integer("axis", 0), input.rank())});
  const Expression position =
      sweep.position_of_extreme(kExtreme, call.integer("select_last_index", 0) != 0);
  return {sweep.result(ScalarType::kInt64, position, call.integer("keepdims", 1) != 0)};
}

// Before opset 13, Softmax and its kin worked on all the dimensions from `axis` on.
std::vector<int> softmax_dimensions(const Call& call) {
  const int rank = call.input(0, Types::kFloats).rank();
  const bool is_old = call.opset() < 13;
  const int first = dimension_of(call.integer("axis", is_old ? 1 : -1), rank);
  return dimensions_between(first, is_old ? rank : first + 1);
}

template <auto kFormula>
Tensors lower_softmax(const Call& call) {
  const Sweep sweep(call.draft(), call.input(0), softmax_dimensions(call));
  return {call.draft().assign(sweep.axes, cast(call.input(0).type(), kFormula(sweep)))};
}

Tensors lower_hardmax(const Call& call) {
  const Tensor& input = call.input(0);
  const std::vector<int> dimensions = softmax_dimensions(call);
  if (input.count() == 0) return {input};
  const Shape inner = head(tail(input.shape(), dimensions.front()), std::ssize(dimensions));
  const Shape shape =
      joined(joined(head(input.shape(), dimensions.front()), {element_count(inner)}),
             tail(input.shape(), dimensions.back() + 1));
  const Sweep sweep(call.draft(), reshaped(input, shape), {dimensions.front()});
  const Expression is_first =
      equal(sweep.reduced.front(), sweep.position_of_extreme(Reduction::kMaximum, false));
  return {reshaped(call.draft().assign(sweep.axes, cast(input.type(), is_first)), input.shape())};
}

// TC has no scan, so each element is a sum of its own.
Tensors lower_cumulative_sum(const Call& call) {
  const Tensor& input = call.input(0, Types::kNumbers);
  const int dimension = dimension_of(call.integer(1), input.rank());
  const Expressions axes = axes_for(input.shape());
  const Expression other = axis("t", input.shape()[dimension]);
  const int64_t gap = call.integer("exclusive", 0);
  const Expression counts = call.integer("reverse", 0) != 0 ? other >= axes[dimension] + gap
                                                            : other <= axes[dimension] - gap;
  const Expression term = select(counts, widened(input.at(replaced(axes, dimension, other))), 0);
  const Tensor total = call.draft().reduce(Reduction::kSum, axes, {other}, term, "sum");
  return {call.draft().assign(axes, cast(input.type(), total.at(axes)))};
}

}  // namespace

Operators reduction_operators() {
  const std::vector<AttributeRule> axes = {integers("axes"), flag("keepdims"),
                                           flag("noop_with_empty_axes")};
  const std::vector<AttributeRule> choice = {integer("axis"), flag("keepdims"),
                                             flag("select_last_index")};
  return {
      {"ArgMax", lower_arg<Reduction::kMaximum>, 1, choice},
      {"ArgMin", lower_arg<Reduction::kMinimum>, 1, choice},
      {"CumSum", lower_cumulative_sum, 2, {flag("exclusive"), flag("reverse")}},
      {"Hardmax", lower_hardmax, 1, {integer("axis")}},
      {"LogSoftmax", lower_softmax<log_softmax>, 1, {integer("axis")}},
      {"ReduceL1", reduction<l1_norm>, 2, axes},
      {"ReduceL2", reduction<l2_norm>, 2, axes},
      {"ReduceLogSum", reduction<log_sum>, 2, axes},
      {"ReduceLogSumExp", reduction<log_sum_exp>, 2, axes},
      {"ReduceMax", reduction<maximum, Types::kAny>, 2, axes},
      {"ReduceMean", reduction<mean>, 2, axes},
      {"ReduceMin", reduction<minimum, Types::kAny>, 2, axes},
      {"ReduceProd", reduction<product>, 2, axes},
      {"ReduceSum", reduction<sum>, 2, axes},
      {"ReduceSumSquare", reduction<sum_of_squares>, 2, axes},
      {"Softmax", lower_softmax<softmax>, 1, {integer("axis")}},
  };
}

}  // namespace tctune::onnx
