// Normalisations. A variance is summed around the mean, which loses no digits to a large mean.
#include "codegen/lang/limits.h"
#include "codegen/onnx/operators/sweep.h"

namespace tctune::onnx {
namespace {

Expression epsilon(const Call& call) { return call.real("epsilon", 1e-5); }

// A scale, a bias or a statistic may have another float type than the input.
Expression parameter(const Call& call, int position, const Shape& shape, const Expressions& at,
                     ScalarType type) {
  call.require_shape(position, shape);
  return cast(type, call.input(position, Types::kFloats).at(at));
}

Expression broadcast_parameter(const Call& call, int position, const Sweep& sweep) {
  return cast(sweep.element->type, call.input(position, Types::kFloats).broadcast(sweep.axes));
}

Tensor result(const Call& call, const Expressions& axes, const Expression& value) {
  return call.draft().assign(axes, cast(call.input(0).type(), value));
}

struct Moments {
  explicit Moments(const Sweep& sweep)
      : mean(sweep.mean(sweep.element)),
        centred(sweep.element - mean),
        variance(sweep.mean(centred * centred, "squares")) {}

  Expression mean;
  Expression centred;
  Expression variance;
};

Expression inverse_root(const Call& call, const Expression& variance) {
  return builtin("rsqrt", {variance + epsilon(call)});
}

Tensors lower_batch_normalization(const Call& call) {
  require(call.opset() >= 7 || call.integer("is_test", 0) != 0,
          "the attribute is_test = 0 is not supported, only 1");
  const Tensor& input = call.input(0, Types::kFloats);
  call.require_rank(0, 1, kMany);
  const Expressions axes = axes_for(input.shape(), "nchw");
  const Expression x = widened(input.at(axes));
  const Expression channel = input.rank() > 1 ? axes[1] : Expression(0);
  const auto given = [&](int position) {
    return parameter(call, position, {input.rank() > 1 ? input.shape()[1] : 1}, {channel}, x->type);
  };
  return {
      result(call, axes, (x - given(3)) * (given(1) * inverse_root(call, given(4))) + given(2))};
}

Tensors lower_instance_normalization(const Call& call) {
  const Tensor& input = call.input(0, Types::kFloats);
  call.require_rank(0, 2, kMany);
  const Sweep sweep(call.draft(), input, dimensions_between(2, input.rank()));
  const Moments moments(sweep);
  const auto given = [&](int position) {
    return parameter(call, position, {input.shape()[1]}, {sweep.axes[1]}, sweep.element->type);
  };
  return {result(call, sweep.axes,
                 moments.centred * inverse_root(call, moments.variance) * given(1) + given(2))};
}

Tensors lower_group_normalization(const Call& call) {
  const Tensor& input = call.input(0, Types::kFloats);
  call.require_rank(0, 2, kMany);
  const int64_t channels = input.shape()[1];
  const int64_t groups = call.integer("num_groups");
  require(groups > 0 && channels % groups == 0,
          "the attribute num_groups = {} does not divide {} channels", groups, channels);
  const Shape shape = joined({input.shape()[0], groups, channels / groups}, tail(input.shape(), 2));
  const Sweep sweep(call.draft(), reshaped(input, shape), dimensions_between(2, input.rank() + 1));
  const Moments moments(sweep);
  // Opset 18 had a scale and a bias for each group.
  const bool by_group = call.opset() < 21;
  const Expression entry = by_group ? sweep.axes[1] : sweep.axes[1] * shape[2] + sweep.axes[2];
  const auto given = [&](int position) {
    return parameter(call, position, {by_group ? groups : channels}, {entry}, sweep.element->type);
  };
  const Expression value =
      moments.centred * inverse_root(call, moments.variance) * given(1) + given(2);
  return {reshaped(result(call, sweep.axes, value), input.shape())};
}

Sweep last_dimensions(const Call& call) {
  const Tensor& input = call.input(0, Types::kFloats);
  const int first = dimension_of(call.integer("axis", -1), input.rank());
  return {call.draft(), input, dimensions_between(first, input.rank())};
}

Tensors lower_layer_normalization(const Call& call) {
  const Sweep sweep = last_dimensions(call);
  const Moments moments(sweep);
  const Expression scale = inverse_root(call, moments.variance);
  Expression value = moments.centred * scale * broadcast_parameter(call, 1, sweep);
  if (call.has_input(2)) value = value + broadcast_parameter(call, 2, sweep);
  const ScalarType stash = *element_type(call.integer("stash_type", 1));
  return {result(call, sweep.axes, value), sweep.result(stash, moments.mean, true, "mean"),
          sweep.result(stash, scale, true, "scale")};
}

Tensors lower_rms_normalization(const Call& call) {
  const Sweep sweep = last_dimensions(call);
  const Expression& x = sweep.element;
  const Expression value =
      x * inverse_root(call, sweep.mean(x * x, "squares")) * broadcast_parameter(call, 1, sweep);
  return {call.draft().assign(sweep.axes, cast(call.input(1).type(), value))};
}

Tensors lower_mean_variance_normalization(const Call& call) {
  const Tensor& input = call.input(0, Types::kFloats);
  const Shape axes = call.integers("axes").value_or(Shape{0, 2, 3});
  const Sweep sweep(
      call.draft(), input,
      axes.empty() ? dimensions_between(0, input.rank()) : dimensions_of(axes, input.rank()));
  const Moments moments(sweep);
  const Expression spread = builtin("sqrt", {moments.variance}) + call.real("epsilon", 1e-9);
  return {result(call, sweep.axes, moments.centred / spread)};
}

Tensors lower_lp_normalization(const Call& call) {
  const Tensor& input = call.input(0, Types::kFloats);
  const Sweep sweep(call.draft(), input, {dimension_of(call.integer("axis", -1), input.rank())});
  const Expression& x = sweep.element;
  const Expression norm =
      call.integer("p", 2) == 1 ? sweep.sum(absolute(x)) : builtin("sqrt", {sweep.sum(x * x)});
  return {result(call, sweep.axes, select(equal(norm, 0), 0, x / norm))};
}

Tensors lower_local_response_normalization(const Call& call) {
  const Tensor& input = call.input(0, Types::kFloats);
  call.require_rank(0, 2, kMany);
  const int64_t size = call.integer("size");
  require(size > 0 && size <= lang::kMaxDimension, "the attribute size is {}", size);
  const Expressions axes = axes_for(input.shape(), "nchw");
  const Expression tap = axis("t", size);
  const Expression channel = axes[1] + tap - (size - 1) / 2;
  const Expression other = widened(input.at(replaced(axes, 1, channel)));
  const Expression term = select(channel >= 0 && channel < input.shape()[1], other * other, 0);
  const Expression sum =
      call.draft().reduce(Reduction::kSum, axes, {tap}, term, "squares").at(axes);
  const Expression base = call.real("bias", 1) + call.real("alpha", 1e-4) * sum / size;
  return {result(call, axes,
                 widened(input.at(axes)) / builtin("pow", {base, call.real("beta", 0.75)}))};
}

}  // namespace

Operators normalization_operators() {
  // Statistics are kept in float32 or wider, which serves for any stash type but double.
  const AttributeRule stash = integer("stash_type", "1|10|16");
  return {
      // `momentum` only bears on training.
      {"BatchNormalization",
       lower_batch_normalization,
       5,
       {real("epsilon"), real("momentum"), integer("is_test", "1"), integer("spatial", "1"),
        integer("training_mode", "0")}},
      {"GroupNormalization",
       lower_group_normalization,
       3,
       {real("epsilon"), integer("num_groups"), stash}},
      {"InstanceNormalization", lower_instance_normalization, 3, {real("epsilon")}},
      {"LRN",
       lower_local_response_normalization,
       1,
       {real("alpha"), real("beta"), real("bias"), integer("size")}},
      {"LayerNormalization",
       lower_layer_normalization,
       3,
       {integer("axis"), real("epsilon"), stash},
       3},
      {"LpNormalization", lower_lp_normalization, 1, {integer("axis"), integer("p", "1|2")}},
      {"MeanVarianceNormalization",
       lower_mean_variance_normalization,
       1,
       {integers("axes"), real("epsilon")}},
      {"RMSNormalization", lower_rms_normalization, 2, {integer("axis"), real("epsilon"), stash}},
  };
}

}  // namespace tctune::onnx
