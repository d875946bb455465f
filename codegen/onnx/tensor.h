#pragma once

#include <string_view>

#include "codegen/onnx/expression.h"

// The values of a model. Each is a view: an expression for the element at given subscripts. So an
// operator that only moves elements about writes no statement, and ends up in its readers.
namespace tctune::onnx {

class Tensor {
 public:
  // Throws InputError if the axes make a shape that is too large.
  Tensor(Expressions axes, const Expression& element);
  // All of a storage.
  explicit Tensor(const Storage& storage);

  ScalarType type() const { return element_->type; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t count() const { return element_count(shape_); }
  const Expressions& axes() const { return axes_; }
  const Expression& element() const { return element_; }

  // The storage that this is all of, in its order; or null.
  const Storage* storage() const;

  Expression at(const Expressions& subscripts) const;
  // The element at `axes` of this tensor broadcast to their shape. Throws InputError if it cannot
  // be.
  Expression broadcast(const Expressions& axes) const;

 private:
  Expressions axes_;
  Shape shape_;
  Expression element_;
};

using Tensors = std::vector<Tensor>;

// New axes, with a letter of `names` each while those last.
Expressions axes_for(const Shape& shape, std::string_view names = "");
Shape shape_of(const Expressions& axes);

// One list after another.
template <typename Element>
std::vector<Element> joined(std::vector<Element> first, const std::vector<Element>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <typename Element>
std::vector<Element> head(const std::vector<Element>& list, int count) {
  return {list.begin(), list.begin() + count};
}

template <typename Element>
std::vector<Element> tail(const std::vector<Element>& list, int begin) {
  return {list.begin() + begin, list.end()};
}

template <typename Element>
std::vector<Element> replaced(std::vector<Element> list, int position,
                              const std::type_identity_t<Element>& element) {
  list.at(position) = element;
  return list;
}

// These throw InputError for shapes that do not fit.
Shape broadcast_shape(const Shape& left, const Shape& right);
Tensor reshaped(const Tensor& tensor, const Shape& shape);
// Axis i of the result is axis order[i].
Tensor transposed(const Tensor& tensor, const std::vector<int>& order);
Tensor sliced(const Tensor& tensor, int dimension, int64_t start, int64_t count, int64_t step = 1);

// The row-major position of `subscripts` in `shape`, and the reverse.
Expression flattened(const Expressions& subscripts, const Shape& shape);
Expressions unflattened(const Expression& position, const Shape& shape);

// Nothing if they depend on the model's inputs, or would take long to work out.
std::optional<Array> contents_of(const Tensor& tensor);

// Such as "float32[2, 3]".
std::string describe(ScalarType type, const Shape& shape);

}  // namespace tctune::onnx
