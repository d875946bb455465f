// Operators whose results follow from shapes and attributes.
#include <algorithm>
#include <cmath>

#include "codegen/lang/limits.h"
#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {
namespace {

Tensors lower_constant(const Call& call) {
  require(call.node().attributes.size() == 1, "it must have exactly one attribute");
  const Attribute& value = call.node().attributes.begin()->second;
  const auto array = [&] {
    switch (value.kind) {
      case AttributeKind::kInteger:
        return int64_array({}, value.integers);
      case AttributeKind::kIntegers:
        return int64_array({std::ssize(value.integers)}, value.integers);
      case AttributeKind::kReal:
        return real_array(ScalarType::kFloat32, {}, value.reals);
      case AttributeKind::kReals:
        return real_array(ScalarType::kFloat32, {std::ssize(value.reals)}, value.reals);
      default:
        return *value.tensor.array;
    }
  };
  return {call.draft().constant(array())};
}

Tensors lower_constant_of_shape(const Call& call) {
  const Attribute* stated = call.attribute("value");
  Array value =
      stated == nullptr ? real_array(ScalarType::kFloat32, {}, {0}) : *stated->tensor.array;
  require(value.count() == 1, "the attribute value must have one element");
  value.shape = {};
  return {Tensor(axes_for(call.integers(0)), call.draft().constant(value, "value").at({}))};
}

Tensors lower_shape(const Call& call) {
  const Shape& shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamped(call.integer("start", 0));
  const int64_t end = std::max(start, clamped(call.integer("end", rank)));
  return {call.draft().constant(
      int64_array({end - start}, {shape.begin() + start, shape.begin() + end}))};
}

Tensors lower_size(const Call& call) {
  return {call.draft().constant(int64_array({}, {call.input(0).count()}))};
}

int64_t range_length(ScalarType type, Number start, Number limit, Number step) {
  require(step.integer != 0 || step.real != 0, "its step is zero");
  // A long double holds the difference of any two int64.
  const long double steps =
      is_float(type) ? (limit.real - start.real) / step.real
                     : (static_cast<long double>(limit.integer) - start.integer) / step.integer;
  require(steps <= lang::kMaxDimension, "its result is too long");
  return steps <= 0 ? 0 : static_cast<int64_t>(std::ceil(steps));
}

Tensors lower_range(const Call& call) {
  const Tensor& first = call.input(0, Types::kNumbers);
  const Expression start = widened(call.scalar(0));
  call.scalar_like(1, first);
  const Expression step = widened(call.scalar_like(2, first));
  const auto number = [&](int position) { return call.constant(position, Types::kNumbers).at(0); };
  const Expression position =
      axis("i", range_length(first.type(), number(0), number(1), number(2)));
  Expression value = cast(start->type, position) * step;
  if (!same(start, literal(start->type))) value = value + start;
  return {call.draft().assign({position}, cast(first.type(), value))};
}

// Beyond the matrix on either side, all diagonals are alike.
Expression diagonal(const Expression& offset, const Shape& matrix) {
  return cast(ScalarType::kInt32, greatest(least(offset, matrix[1]), -matrix[0]));
}

Tensors lower_eye_like(const Call& call) {
  call.require_rank(0, 2, 2);
  const Tensor& like = call.input(0);
  const ScalarType type =
      call.attribute("dtype") == nullptr ? like.type() : *element_type(call.integer("dtype"));
  const Expressions axes = axes_for(like.shape());
  const Expression offset = cast(ScalarType::kInt64, call.integer("k", 0));
  return {call.draft().assign(
      axes, cast(type, equal(axes[1] - axes[0], diagonal(offset, like.shape()))))};
}

Tensors lower_trilu(const Call& call) {
  call.require_rank(0, 2, kMany);
  const Tensor& input = call.input(0);
  const Expressions axes = axes_for(input.shape());
  const Expressions matrix = tail(axes, input.rank() - 2);
  const Expression offset =
      cast(ScalarType::kInt64, call.has_input(1) ? call.scalar(1, Types::kIntegers) : 0);
  const Expression edge = matrix[0] + diagonal(offset, shape_of(matrix));
  const Expression is_kept = call.integer("upper", 1) != 0 ? matrix[1] >= edge : matrix[1] <= edge;
  return {call.draft().assign(axes, select(is_kept, input.at(axes), 0))};
}

}  // namespace

Operators constant_operators() {
  const AttributeRule value = {"value", AttributeKind::kTensor};
  return {
      {"Constant",
       lower_constant,
       0,
       {value,
        real("value_float"),
        {"value_floats", AttributeKind::kReals},
        integer("value_int"),
        integers("value_ints")}},
      {"ConstantOfShape", lower_constant_of_shape, 1, {value}},
      {"EyeLike", lower_eye_like, 1, {type_code("dtype"), integer("k")}},
      {"Range", lower_range, 3, {integer("stash_type", "1")}},
      {"Shape", lower_shape, 1, {integer("start"), integer("end")}},
      {"Size", lower_size},
      {"Trilu", lower_trilu, 2, {flag("upper")}},
  };
}

}  // namespace tctune::onnx
