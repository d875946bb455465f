// Operators that only move elements. Each gives a view, and no statement.
#include <algorithm>

#include "codegen/lang/limits.h"
#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {
namespace {

Tensors lower_identity(const Call& call) { return {call.input(0)}; }

Tensors lower_dropout(const Call& call) {
  const Tensor& input = call.input(0, Types::kFloats);
  bool trains = call.opset() < 7 && call.integer("is_test", 0) == 0;
  if (call.has_input(2)) {
    call.scalar(2);
    trains = call.constant(2, Types::kBool).at(0).integer != 0;
  }
  if (trains) {
    if (call.has_input(1)) call.scalar(1);
    const double ratio =
        call.has_input(1) ? call.constant(1, Types::kFloats).at(0).real : call.real("ratio", 0.5);
    require(ratio == 0, "training_mode is not supported, since it is random");
  }
  const ScalarType mask = call.opset() < 10 ? input.type() : ScalarType::kBool;
  return {input, Tensor(axes_for(input.shape()), cast(mask, 1))};
}

Tensors lower_transpose(const Call& call) {
  const Tensor& input = call.input(0);
  std::vector<int> order = dimensions_between(0, input.rank());
  std::ranges::reverse(order);
  if (const auto stated = call.integers("perm")) {
    require(stated->size() == order.size(), "the attribute perm = {} does not fit rank {}",
            list_text(*stated), input.rank());
    order = dimensions_of(*stated, input.rank());
  }
  return {transposed(input, order)};
}

Tensors lower_reshape(const Call& call) {
  const Tensor& input = call.input(0);
  const std::optional<Shape> stated = call.integers("shape", 1);
  require(stated.has_value(), "it lacks its shape");
  Shape shape = *stated;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (shape[dimension] == 0 && call.integer("allowzero", 0) == 0) {
      require(dimension < input.shape().size(), "the shape {} copies a dimension that {} lacks",
              list_text(*stated), list_text(input.shape()));
      shape[dimension] = input.shape()[dimension];
    }
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const int64_t rest = std::ranges::min(shape) < 0 ? 0 : checked_count(shape);
    require(rest > 0 && input.count() % rest == 0, "the shape {} cannot become {}",
            list_text(input.shape()), list_text(*stated));
    *open = input.count() / rest;
  }
  return {reshaped(input, shape)};
}

Tensors lower_flatten(const Call& call) {
  const Tensor& input = call.input(0);
  const int64_t axis = call.integer("axis", 1);
  const int cut = axis == input.rank() ? input.rank() : dimension_of(axis, input.rank());
  return {reshaped(
      input, {element_count(head(input.shape(), cut)), element_count(tail(input.shape(), cut))})};
}

Tensors lower_squeeze(const Call& call) {
  const Tensor& input = call.input(0);
  const std::optional<std::vector<int64_t>> axes = call.integers("axes", 1);
  // For an empty list, ONNX's reference keeps every dimension and ONNX Runtime drops all that it
  // can.
  require(!axes || !axes->empty() || std::ranges::count(input.shape(), 1) == 0,
          "an empty list of axes is not supported, since runtimes disagree on it");
  const std::vector<int> named = dimensions_of(axes.value_or(Shape()), input.rank());
  Shape shape;
  for (int dimension = 0; dimension < input.rank(); ++dimension) {
    const int64_t extent = input.shape()[dimension];
    const bool goes = axes ? std::ranges::count(named, dimension) > 0 : extent == 1;
    require(!goes || extent == 1, "dimension {} of {} is not 1", dimension,
            list_text(input.shape()));
    if (!goes) shape.push_back(extent);
  }
  return {reshaped(input, shape)};
}

Tensors lower_unsqueeze(const Call& call) {
  const Tensor& input = call.input(0);
  const std::optional<std::vector<int64_t>> axes = call.integers("axes", 1);
  require(axes.has_value(), "it lacks its axes");
  checked_count(Shape(axes->size(), 1));
  std::vector<int> added = dimensions_of(*axes, input.rank() + static_cast<int>(axes->size()));
  std::ranges::sort(added);
  Shape shape = input.shape();
  for (const int dimension : added) shape.insert(shape.begin() + dimension, 1);
  return {reshaped(input, shape)};
}

Tensors lower_expand(const Call& call) {
  const Tensor& input = call.input(0);
  const Expressions axes = axes_for(broadcast_shape(input.shape(), call.integers(1)));
  return {Tensor(axes, input.broadcast(axes))};
}

Tensors lower_tile(const Call& call) {
  const Tensor& input = call.input(0);
  Shape shape = call.integers(1);
  require(std::ssize(shape) == input.rank(), "the repeats {} do not fit rank {}", list_text(shape),
          input.rank());
  checked_count(shape);
  std::ranges::transform(shape, input.shape(), shape.begin(), std::multiplies());
  const Expressions axes = axes_for(shape);
  Expressions subscripts = axes;
  for (int dimension = 0; dimension < input.rank(); ++dimension) {
    const int64_t extent = input.shape()[dimension];
    if (extent > 0 && extent != shape[dimension]) subscripts[dimension] = axes[dimension] % extent;
  }
  return {Tensor(axes, input.at(subscripts))};
}

Tensor slice_dimension(const Tensor& tensor, int dimension, int64_t start, int64_t end,
                       int64_t step) {
  require(step != 0, "it has a step of zero");
  const int64_t extent = tensor.shape()[dimension];
  if (extent == 0) return tensor;
  step = std::clamp(step, -extent, extent);
  const int64_t last = step > 0 ? extent : extent - 1;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, step > 0 ? 0 : -1, last);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  return sliced(tensor, dimension, start, (distance + std::abs(step) - 1) / std::abs(step), step);
}

Tensors lower_slice(const Call& call) {
  Tensor tensor = call.input(0);
  const std::optional<Shape> starts = call.integers("starts", 1);
  const std::optional<Shape> ends = call.integers("ends", 2);
  require(starts && ends, "it lacks its starts or its ends");
  const size_t count = starts->size();
  const std::optional<Shape> axes = call.integers("axes", 3);
  const std::vector<int> dimensions =
      axes ? dimensions_of(*axes, tensor.rank())
           : head(dimensions_between(0, tensor.rank()), std::min<int>(count, tensor.rank()));
  const Shape steps = call.has_input(4) ? call.integers(4) : Shape(count, 1);
  require(ends->size() == count && dimensions.size() == count && steps.size() == count,
          "its starts, ends, axes and steps differ in length");
  for (size_t entry = 0; entry < count; ++entry) {
    tensor =
        slice_dimension(tensor, dimensions[entry], (*starts)[entry], (*ends)[entry], steps[entry]);
  }
  return {tensor};
}

Shape even_parts(const Call& call, int64_t extent) {
  const int64_t count = std::ssize(call.node().outputs);
  require(count > 0 && call.integer("num_outputs", count) == count,
          "the attribute num_outputs is not the number of its outputs");
  const int64_t length = (extent + count - 1) / count;
  const int64_t last = extent - length * (count - 1);
  require(last == length || (last >= 0 && call.attribute("num_outputs") != nullptr),
          "a dimension of {} cannot be cut into {} parts", extent, count);
  return replaced(Shape(count, length), static_cast<int>(count - 1), last);
}

Tensors lower_split(const Call& call) {
  const Tensor& input = call.input(0);
  const int dimension = dimension_of(call.integer("axis", 0), input.rank());
  const int64_t extent = input.shape()[dimension];
  const std::optional<Shape> stated = call.integers("split", 1);
  require(!stated || call.attribute("num_outputs") == nullptr, "it has both split and num_outputs");
  const Shape lengths = stated ? *stated : even_parts(call, extent);
  require(lengths.size() == call.node().outputs.size(), "it has {} outputs for the parts {}",
          call.node().outputs.size(), list_text(lengths));
  Tensors parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > extent - start) break;
    parts.push_back(sliced(input, dimension, start, length));
    start += length;
  }
  require(parts.size() == lengths.size() && start == extent, "the parts {} do not add up to {}",
          list_text(lengths), extent);
  return parts;
}

int64_t block_size(const Call& call) {
  call.require_rank(0, 4, 4);
  const int64_t block = call.integer("blocksize");
  require(block > 0 && block <= lang::kMaxDimension, "the attribute blocksize is {}", block);
  return block;
}

Tensors lower_depth_to_space(const Call& call) {
  const int64_t block = block_size(call);
  const Shape& from = call.input(0).shape();
  const int64_t channels = from[1] / block / block;
  const bool depth_is_last = call.text("mode", "DCR") == "DCR";
  const Shape digits =
      depth_is_last ? Shape{block, block, channels} : Shape{channels, block, block};
  const Tensor blocks = reshaped(call.input(0), joined(joined({from[0]}, digits), tail(from, 2)));
  const auto order = depth_is_last ? std::vector{0, 3, 4, 1, 5, 2} : std::vector{0, 1, 4, 2, 5, 3};
  return {
      reshaped(transposed(blocks, order), {from[0], channels, from[2] * block, from[3] * block})};
}

Tensors lower_space_to_depth(const Call& call) {
  const int64_t block = block_size(call);
  const Shape& from = call.input(0).shape();
  const int64_t rows = from[2] / block;
  const int64_t columns = from[3] / block;
  const Tensor blocks = reshaped(call.input(0), {from[0], from[1], rows, block, columns, block});
  const auto order = call.text("mode", "DCR") == "DCR" ? std::vector{0, 3, 5, 1, 2, 4}
                                                       : std::vector{0, 1, 3, 5, 2, 4};
  return {reshaped(transposed(blocks, order), {from[0], from[1] * block * block, rows, columns})};
}

}  // namespace

Operators layout_operators() {
  const std::vector<AttributeRule> blocks = {integer("blocksize"), word("mode", "DCR|CRD")};
  return {
      {"DepthToSpace", lower_depth_to_space, 1, blocks},
      {"Dropout", lower_dropout, 3, {flag("is_test"), real("ratio"), integer("seed")}, 2},
      {"Expand", lower_expand, 2},
      {"Flatten", lower_flatten, 1, {integer("axis")}},
      {"Identity", lower_identity},
      {"Reshape", lower_reshape, 2, {flag("allowzero"), integers("shape")}},
      {"Slice", lower_slice, 5, {integers("starts"), integers("ends"), integers("axes")}},
      {"SpaceToDepth", lower_space_to_depth, 1, blocks},
      {"Split",
       lower_split,
       2,
       {integer("axis"), integers("split"), integer("num_outputs")},
       kMany},
      {"Squeeze", lower_squeeze, 2, {integers("axes")}},
      {"Tile", lower_tile, 2},
      {"Transpose", lower_transpose, 1, {integers("perm")}},
      {"Unsqueeze", lower_unsqueeze, 2, {integers("axes")}},
  };
}

}  // namespace tctune::onnx
