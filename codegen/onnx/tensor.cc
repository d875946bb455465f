#include "codegen/onnx/tensor.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/onnx/evaluation.h"
#include "proto/error.h"

namespace tctune::onnx {
namespace {

constexpr int64_t kMostEvaluatedTerms = int64_t{1} << 24;

Tensor whole(const Storage& storage) {
  const Expressions axes = axes_for(storage.shape);
  if (element_count(storage.shape) == 0) return {axes, literal(storage.type)};
  return {axes, read(storage, axes)};
}

}  // namespace

Tensor::Tensor(Expressions axes, const Expression& element)
    : axes_(std::move(axes)),
      shape_(shape_of(axes_)),
      element_(checked_count(shape_) == 0 ? literal(element->type) : element) {}

Tensor::Tensor(const Storage& storage) : Tensor(whole(storage)) {}

const Storage* Tensor::storage() const {
  if (element_->storage == nullptr || element_->storage->shape != shape_) return nullptr;
  for (int dimension = 0; dimension < rank(); ++dimension) {
    if (shape_[dimension] > 1 && !same(element_->operands[dimension], axes_[dimension])) {
      return nullptr;
    }
  }
  return element_->storage;
}

Expression Tensor::at(const Expressions& subscripts) const {
  return substitute(element_, axes_, subscripts);
}

Expression Tensor::broadcast(const Expressions& axes) const {
  const auto refuse = [&] {
    return InputError(fmt::format("the shape {} does not broadcast to {}", list_text(shape_),
                                  list_text(shape_of(axes))));
  };
  if (axes.size() < shape_.size()) throw refuse();
  Expressions subscripts(axes.end() - rank(), axes.end());
  for (int dimension = 0; dimension < rank(); ++dimension) {
    if (shape_[dimension] == extent_of(subscripts[dimension])) continue;
    if (shape_[dimension] != 1) throw refuse();
    subscripts[dimension] = 0;
  }
  return at(subscripts);
}

Expressions axes_for(const Shape& shape, std::string_view names) {
  constexpr std::string_view kUsualNames = "ijklmnabcdefghst";
  checked_count(shape);
  Expressions axes;
  axes.reserve(shape.size());
  for (const int64_t extent : shape) {
    const size_t position = axes.size();
    axes.push_back(
        axis(std::string(1, (position < names.size() ? names : kUsualNames)[position]), extent));
  }
  return axes;
}

Shape shape_of(const Expressions& axes) {
  Shape shape(axes.size());
  std::ranges::transform(axes, shape.begin(), extent_of);
  return shape;
}

Shape broadcast_shape(const Shape& left, const Shape& right) {
  Shape result = left.size() > right.size() ? left : right;
  for (size_t back = 1; back <= std::min(left.size(), right.size()); ++back) {
    const int64_t one = left[left.size() - back];
    const int64_t other = right[right.size() - back];
    if (one != other && one != 1 && other != 1) {
      throw InputError(fmt::format("the shapes {} and {} do not broadcast together",
                                   list_text(left), list_text(right)));
    }
    result[result.size() - back] = one == 1 ? other : one;
  }
  return result;
}

Expression flattened(const Expressions& subscripts, const Shape& shape) {
  Expression position = cast(ScalarType::kInt32, 0);
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (shape[dimension] != 1) position = position * shape[dimension] + subscripts[dimension];
  }
  return position;
}

Expressions unflattened(const Expression& position, const Shape& shape) {
  Expressions subscripts(shape.size(), 0);
  int64_t stride = element_count(shape);
  bool leads = true;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (shape[dimension] == 1) continue;
    stride /= shape[dimension];
    subscripts[dimension] = leads ? position / stride : position / stride % shape[dimension];
    leads = false;
  }
  return subscripts;
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  const Shape& source = tensor.shape();
  if (shape == source) return tensor;
  if (checked_count(shape) != tensor.count()) {
    throw InputError(
        fmt::format("the shape {} cannot become {}", list_text(source), list_text(shape)));
  }
  const Expressions axes = axes_for(shape);
  if (tensor.count() == 0) return {axes, tensor.element()};
  // Each shortest run of dimensions that holds as many elements on both sides maps by itself.
  Expressions subscripts;
  size_t next = 0;
  while (subscripts.size() < source.size()) {
    Shape from = {source[subscripts.size()]};
    Expressions to;
    while (element_count(from) != element_count(shape_of(to))) {
      if (element_count(from) < element_count(shape_of(to))) {
        from.push_back(source[subscripts.size() + from.size()]);
      } else {
        to.push_back(axes[next++]);
      }
    }
    if (to.empty() && next < shape.size() && shape[next] == 1) {
      subscripts.push_back(axes[next++]);
    } else {
      subscripts = joined(std::move(subscripts), unflattened(flattened(to, shape_of(to)), from));
    }
  }
  return {axes, tensor.at(subscripts)};
}

Tensor transposed(const Tensor& tensor, const std::vector<int>& order) {
  Expressions axes;
  axes.reserve(order.size());
  for (const int dimension : order) axes.push_back(tensor.axes()[dimension]);
  return {axes, tensor.element()};
}

Tensor sliced(const Tensor& tensor, int dimension, int64_t start, int64_t count, int64_t step) {
  const Expressions axes = axes_for(replaced(tensor.shape(), dimension, count));
  if (count == 0) return {axes, tensor.element()};
  const bool narrows_to_one = count == 1 && tensor.shape()[dimension] > 1;
  const Expression position =
      narrows_to_one ? Expression(start) : axes[dimension] * (count == 1 ? 1 : step) + start;
  return {axes, tensor.at(replaced(axes, dimension, position))};
}

std::optional<Array> contents_of(const Tensor& tensor) {
  if (!tensor.element()->is_known) return std::nullopt;
  if (const Storage* storage = tensor.storage()) return storage->contents;
  if (tensor.count() > kMostEvaluatedTerms / tensor.element()->size) return std::nullopt;
  return evaluate(Statement{.axes = tensor.axes(), .value = tensor.element()});
}

std::string describe(ScalarType type, const Shape& shape) {
  return std::string(dtype_name(type)) + list_text(shape);
}

}  // namespace tctune::onnx
