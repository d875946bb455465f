#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "codegen/lang/scalars.h"
#include "proto/scalar_type.h"

// Tensors whose contents are known while a model is imported.
namespace tctune::onnx {

// Unlike TC's, a dimension may be 0.
using Shape = std::vector<int64_t>;

// The number of elements. Throws InputError for a shape beyond the language's limits.
int64_t checked_count(const Shape& shape);

// Such as "[2, 3]".
std::string list_text(const std::vector<int64_t>& numbers);

using Number = lang::Scalar;
using lang::converted;
using lang::normalized;

struct Array {
  ScalarType type = ScalarType::kFloat32;
  Shape shape;
  std::shared_ptr<const std::string> bytes;  // dense, row-major and little-endian

  int64_t count() const { return element_count(shape); }
  Number at(int64_t position) const;
};

void append_element(std::string& bytes, ScalarType type, Number number);

Array array_of(ScalarType type, Shape shape, const std::vector<Number>& elements);
Array int64_array(Shape shape, const std::vector<int64_t>& elements);
Array real_array(ScalarType type, Shape shape, const std::vector<double>& elements);

}  // namespace tctune::onnx
