#pragma once

#include <bit>
#include <cstdint>
#include <stdexcept>

#include "proto/scalar_type.h"

// The C++ type behind each ScalarType, for loops over a tensor's bytes.
namespace tctune::reference {

struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(double value) : bits(to_float16(static_cast<float>(value))) {}
  explicit operator double() const { return from_float16(bits); }
};

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(double value) : bits(to_bfloat16(static_cast<float>(value))) {}
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// Calls `function.operator()<Element>()`. A bool is a uint8_t.
template <typename Function>
auto with_element_type(ScalarType type, const Function& function) {
  switch (type) {
    case ScalarType::kBool:
    case ScalarType::kUInt8:
      return function.template operator()<uint8_t>();
    case ScalarType::kUInt16:
      return function.template operator()<uint16_t>();
    case ScalarType::kUInt32:
      return function.template operator()<uint32_t>();
    case ScalarType::kUInt64:
      return function.template operator()<uint64_t>();
    case ScalarType::kInt8:
      return function.template operator()<int8_t>();
    case ScalarType::kInt16:
      return function.template operator()<int16_t>();
    case ScalarType::kInt32:
      return function.template operator()<int32_t>();
    case ScalarType::kInt64:
      return function.template operator()<int64_t>();
    case ScalarType::kFloat16:
      return function.template operator()<Float16>();
    case ScalarType::kBFloat16:
      return function.template operator()<BFloat16>();
    case ScalarType::kFloat32:
      return function.template operator()<float>();
    case ScalarType::kFloat64:
      return function.template operator()<double>();
  }
  throw std::logic_error("unknown scalar type");
}

// A tolerance is the magnitude of a number of this type. Its sign is the reference's own note that
// a half-precision value lost digits when it was stored.
constexpr ScalarType tolerance_type(ScalarType type) {
  return type == ScalarType::kFloat64 ? ScalarType::kFloat64 : ScalarType::kFloat32;
}

}  // namespace tctune::reference
