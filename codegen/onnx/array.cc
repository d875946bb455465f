#include "codegen/onnx/array.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "codegen/lang/limits.h"
#include "proto/error.h"

namespace tctune::onnx {

static_assert(std::endian::native == std::endian::little);

int64_t checked_count(const Shape& shape) {
  if (shape.size() > lang::kMaxRank) {
    throw InputError(
        fmt::format("the rank {} is past the limit of {}", shape.size(), lang::kMaxRank));
  }
  // Zeros are left out, so that no product of some of the dimensions can overflow either.
  int64_t bound = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) {
      throw InputError(fmt::format("the shape {} has a negative dimension", list_text(shape)));
    }
    if (extent > lang::kMaxDimension || extent > lang::kMaxTensorBytes / bound) {
      throw InputError(fmt::format("the shape {} is too large", list_text(shape)));
    }
    bound *= std::max<int64_t>(extent, 1);
  }
  return element_count(shape);
}

std::string list_text(const std::vector<int64_t>& numbers) {
  constexpr size_t kMostShown = 32;
  std::string text = "[";
  for (size_t position = 0; position < std::min(numbers.size(), kMostShown); ++position) {
    text += fmt::format("{}{}", position == 0 ? "" : ", ", numbers[position]);
  }
  return text + (numbers.size() > kMostShown ? ", ...]" : "]");
}

Number Array::at(int64_t position) const {
  const int size = byte_size(type);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes->data() + position * size, size);
  switch (type) {
    case ScalarType::kFloat16:
      return {.real = from_float16(static_cast<uint16_t>(bits))};
    case ScalarType::kBFloat16:
      return {.real = from_bfloat16(static_cast<uint16_t>(bits))};
    case ScalarType::kFloat32:
      return {.real = std::bit_cast<float>(static_cast<uint32_t>(bits))};
    case ScalarType::kFloat64:
      return {.real = std::bit_cast<double>(bits)};
    default:
      return normalized({.integer = static_cast<int64_t>(bits)}, type);
  }
}

void append_element(std::string& bytes, ScalarType type, Number number) {
  auto bits = static_cast<uint64_t>(number.integer);
  const auto narrow = static_cast<float>(number.real);
  if (type == ScalarType::kFloat16) bits = to_float16(narrow);
  if (type == ScalarType::kBFloat16) bits = to_bfloat16(narrow);
  if (type == ScalarType::kFloat32) bits = std::bit_cast<uint32_t>(narrow);
  if (type == ScalarType::kFloat64) bits = std::bit_cast<uint64_t>(number.real);
  bytes.append(reinterpret_cast<const char*>(&bits), byte_size(type));
}

Array array_of(ScalarType type, Shape shape, const std::vector<Number>& elements) {
  std::string bytes;
  for (const Number& element : elements) append_element(bytes, type, element);
  return {type, std::move(shape), std::make_shared<std::string>(std::move(bytes))};
}

Array int64_array(Shape shape, const std::vector<int64_t>& elements) {
  std::vector<Number> numbers(elements.size());
  std::ranges::transform(elements, numbers.begin(),
                         [](int64_t element) { return Number{.integer = element}; });
  return array_of(ScalarType::kInt64, std::move(shape), numbers);
}

Array real_array(ScalarType type, Shape shape, const std::vector<double>& elements) {
  std::vector<Number> numbers(elements.size());
  std::ranges::transform(elements, numbers.begin(),
                         [](double element) { return Number{.real = element}; });
  return array_of(type, std::move(shape), numbers);
}

}  // namespace tctune::onnx
