// Operators whose subscripts come from a tensor. They clamp no index that depends on the inputs, so
// that a checked run can report one that is out of range.
#include <algorithm>

#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {
namespace {

// The subscripts as a formula of their own positions, if they are evenly spaced along each axis.
std::optional<Tensor> as_formula(const Shape& subscripts, const Shape& shape) {
  Shape steps(shape.size());
  int64_t stride = std::ssize(subscripts);
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    stride /= shape[dimension];
    if (shape[dimension] > 1) steps[dimension] = subscripts[stride] - subscripts[0];
  }
  for (int64_t position = 0; position < std::ssize(subscripts); ++position) {
    int64_t expected = subscripts[0];
    for (int64_t rest = position, dimension = std::ssize(shape) - 1; dimension >= 0; --dimension) {
      expected += rest % shape[dimension] * steps[dimension];
      rest /= shape[dimension];
    }
    if (subscripts[position] != expected) return std::nullopt;
  }
  const Expressions axes = axes_for(shape);
  Expression formula = cast(ScalarType::kInt32, subscripts[0]);
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    formula = formula + axes[dimension] * steps[dimension];
  }
  return Tensor(axes, formula);
}

// ONNX's indices into a dimension, of which the negative count from its end, as TC's subscripts.
Tensor as_subscripts(const Tensor& indices, int64_t extent) {
  require(indices.type() == ScalarType::kInt32 || indices.type() == ScalarType::kInt64,
          "the type {} is not supported for indices", dtype_name(indices.type()));
  if (indices.count() == 0) return indices;
  require(extent > 0, "it gathers from an empty dimension");
  const Expression& index = indices.element();
  const Expression from_start = select(index < 0, index + extent, index);
  if (const std::optional<Array> known = contents_of(indices)) {
    Shape subscripts(known->count());
    bool has_negative = false;
    for (int64_t position = 0; position < known->count(); ++position) {
      const int64_t pick = known->at(position).integer;
      require(pick >= -extent && pick < extent,
              "the index {} is out of range for a dimension of {}", pick, extent);
      has_negative |= pick < 0;
      subscripts[position] = pick < 0 ? pick + extent : pick;
    }
    if (const auto formula = as_formula(subscripts, indices.shape())) return *formula;
    // They are all in range. The clamp shows TC as much, which would otherwise warn.
    return {indices.axes(), greatest(least(has_negative ? from_start : index, extent - 1), 0)};
  }
  return {indices.axes(), from_start};
}

Tensor gathered(const Call& call, const Expressions& axes, const Expressions& subscripts) {
  const bool is_view = std::ranges::all_of(
      subscripts, [](const Expression& subscript) { return subscript->is_index; });
  if (is_view) return {axes, call.input(0).at(subscripts)};
  return call.draft().assign(axes, call.draft().stored(call.input(0), "data").at(subscripts));
}

Tensors lower_gather(const Call& call) {
  const Tensor& data = call.input(0);
  const int dimension = dimension_of(call.integer("axis", 0), data.rank());
  const Tensor picks = as_subscripts(call.input(1), data.shape()[dimension]);
  const Expressions axes = axes_for(joined(joined(head(data.shape(), dimension), picks.shape()),
                                           tail(data.shape(), dimension + 1)));
  const Expression pick = picks.at(head(tail(axes, dimension), picks.rank()));
  return {gathered(
      call, axes,
      joined(joined(head(axes, dimension), {pick}), tail(axes, dimension + picks.rank())))};
}

Tensors lower_gather_elements(const Call& call) {
  const Tensor& data = call.input(0);
  call.require_rank(1, data.rank(), data.rank());
  const int dimension = dimension_of(call.integer("axis", 0), data.rank());
  const Tensor picks = as_subscripts(call.input(1), data.shape()[dimension]);
  require(
      std::ranges::equal(replaced(picks.shape(), dimension, 0), data.shape(), std::less_equal()),
      "indices of shape {} do not fit data of shape {}", list_text(picks.shape()),
      list_text(data.shape()));
  const Expressions axes = axes_for(picks.shape());
  return {gathered(call, axes, replaced(axes, dimension, picks.at(axes)))};
}

Tensors lower_gather_nd(const Call& call) {
  const Tensor& data = call.input(0);
  call.require_rank(1, 1, kMany);
  const Tensor& indices = call.input(1);
  const int leading = indices.rank() - 1;
  const int64_t stated = call.integer("batch_dims", 0);
  const int64_t depth = indices.shape().back();
  require(stated >= 0 && stated <= leading && stated + depth <= data.rank() &&
              head(indices.shape(), stated) == head(data.shape(), stated),
          "indices of shape {} do not fit data of shape {}", list_text(indices.shape()),
          list_text(data.shape()));
  const int batches = static_cast<int>(stated);
  const Expressions axes =
      axes_for(joined(head(indices.shape(), leading), tail(data.shape(), batches + depth)));
  Expressions subscripts = head(axes, batches);
  subscripts.reserve(data.rank());
  for (int64_t entry = 0; entry < depth; ++entry) {
    const Tensor picks =
        as_subscripts(sliced(indices, leading, entry, 1), data.shape()[batches + entry]);
    subscripts.push_back(picks.at(joined(head(axes, leading), {0})));
  }
  return {gathered(call, axes, joined(subscripts, tail(axes, leading)))};
}

Tensors lower_one_hot(const Call& call) {
  const Tensor& indices = call.input(0, Types::kNumbers);
  call.scalar(1);
  const Array stated = call.constant(1, Types::kNumbers);
  const int64_t depth = converted(stated.at(0), stated.type, ScalarType::kInt64).integer;
  call.require_shape(2, {2});
  const Tensor& values = call.input(2);
  const int dimension = dimension_of(call.integer("axis", -1), indices.rank() + 1);
  const Expressions axes = axes_for(
      joined(joined(head(indices.shape(), dimension), {depth}), tail(indices.shape(), dimension)));
  Expression index = cast(ScalarType::kInt64,
                          indices.at(joined(head(axes, dimension), tail(axes, dimension + 1))));
  if (call.opset() >= 11) index = select(index < 0, index + depth, index);
  const Expression is_hot = equal(index, cast(ScalarType::kInt64, axes[dimension]));
  return {call.draft().assign(axes, select(is_hot, values.at({1}), values.at({0})))};
}

}  // namespace

Operators gather_operators() {
  return {
      {"Gather", lower_gather, 2, {integer("axis")}},
      {"GatherElements", lower_gather_elements, 2, {integer("axis")}},
      {"GatherND", lower_gather_nd, 2, {integer("batch_dims")}},
      {"OneHot", lower_one_hot, 3, {integer("axis")}},
  };
}

}  // namespace tctune::onnx
