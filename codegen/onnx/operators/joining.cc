// Concat and Pad, which choose by position what to read.
#include "codegen/onnx/operators/joining.h"

#include <algorithm>

#include "codegen/lang/limits.h"
#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {
namespace {

// More are joined in groups, since the nesting of an expression and a kernel's tensors are limited.
constexpr int kMostParts = 32;

Tensor join(Draft& draft, const Tensors& parts, int dimension, std::string_view role) {
  if (parts.size() > kMostParts) {
    Tensors groups;
    groups.reserve(parts.size() / kMostParts + 1);
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min<int64_t>(kMostParts, parts.end() - first);
      groups.push_back(join(draft, {first, last}, dimension, "part"));
      first = last;
    }
    return join(draft, groups, dimension, role);
  }
  int64_t start = 0;
  for (const Tensor& part : parts) start += part.shape()[dimension];
  const Expressions axes = axes_for(replaced(parts[0].shape(), dimension, start));
  Expression value = literal(parts[0].type());
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    const int64_t end = start;
    const int64_t length = part->shape()[dimension];
    start -= length;
    const Expression position = length == 1 ? Expression(0) : axes[dimension] - start;
    value = select(axes[dimension] < end, part->at(replaced(axes, dimension, position)), value);
  }
  return draft.assign(axes, value, role);
}

Tensors lower_concat(const Call& call) {
  const Tensor& first = call.input(0);
  Tensors parts;
  parts.reserve(call.input_count());
  for (int position = 0; position < call.input_count(); ++position) {
    parts.push_back(call.input_like(position, first));
  }
  const int64_t axis = call.opset() < 4 ? call.integer("axis", 1) : call.integer("axis");
  return {concatenated(call.draft(), parts, dimension_of(axis, first.rank()))};
}

// Where a position outside [0, extent) reads from.
Expression folded_back(const Expression& position, int64_t extent, const std::string& mode) {
  require(extent > 0, "an empty dimension cannot be padded in the mode {}", mode);
  if (extent == 1) return 0;
  if (mode == "edge") return greatest(least(position, extent - 1), 0);
  if (mode == "wrap") return position % extent;
  const int64_t period = 2 * (extent - 1);
  return least(position % period, -position % period);
}

Tensors lower_pad(const Call& call) {
  Tensor input = call.input(0);
  const std::optional<Shape> pads = call.integers("pads", 1);
  const std::vector<int> dimensions = call.has_input(3)
                                          ? dimensions_of(call.integers(3), input.rank())
                                          : dimensions_between(0, input.rank());
  require(pads && pads->size() == 2 * dimensions.size(), "it needs {} pads", 2 * dimensions.size());
  Shape shape = input.shape();
  Shape offsets(input.rank());
  for (size_t entry = 0; entry < dimensions.size(); ++entry) {
    const int dimension = dimensions[entry];
    const int64_t extent = shape[dimension];
    const int64_t before = (*pads)[entry];
    const int64_t after = (*pads)[entry + dimensions.size()];
    require(std::max(before, after) <= lang::kMaxDimension && std::min(before, after) >= -extent &&
                extent + before + after >= 0,
            "the pads {} do not fit a dimension of {}", list_text(*pads), extent);
    // A negative pad crops, and the rest are applied to what it leaves.
    const int64_t start = std::max<int64_t>(-before, 0);
    input = sliced(input, dimension, start, extent - start + std::min<int64_t>(after, 0));
    shape[dimension] += before + after;
    offsets[dimension] = std::max<int64_t>(before, 0);
  }
  const std::string mode = call.text("mode", "constant");
  const Expressions axes = axes_for(shape);
  Expressions subscripts = axes;
  Expression is_inside = truth(true);
  for (const int dimension : dimensions) {
    const int64_t extent = input.shape()[dimension];
    if (extent == shape[dimension]) continue;
    const Expression position = axes[dimension] - offsets[dimension];
    if (mode == "constant") is_inside = is_inside && position >= 0 && position < extent;
    subscripts[dimension] = mode == "constant" ? position : folded_back(position, extent, mode);
  }
  const Expression filler =
      call.has_input(2) ? call.scalar_like(2, input) : cast(input.type(), call.real("value", 0));
  return {call.draft().assign(axes, select(is_inside, input.at(subscripts), filler))};
}

}  // namespace

Tensor concatenated(Draft& draft, const Tensors& parts, int dimension, std::string_view role) {
  const Tensor& first = parts.front();
  Tensors filled;
  for (const Tensor& part : parts) {
    require(part.rank() == first.rank() &&
                replaced(part.shape(), dimension, 0) == replaced(first.shape(), dimension, 0),
            "the shapes {} and {} cannot be joined along dimension {}", list_text(first.shape()),
            list_text(part.shape()), dimension);
    if (part.shape()[dimension] > 0) filled.push_back(part);
  }
  if (filled.size() <= 1) return filled.empty() ? first : filled.front();
  return join(draft, filled, dimension, role);
}

Operators joining_operators() {
  return {
      {"Concat", lower_concat, kMany, {integer("axis")}},
      {"Pad",
       lower_pad,
       4,
       {word("mode", "constant|reflect|edge|wrap"), integers("pads"), real("value")}},
  };
}

}  // namespace tctune::onnx
