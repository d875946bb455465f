#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

// The element types behind the `dtype` strings of messages.
namespace tctune {

enum class ScalarType : uint8_t {
  kBool,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

std::string_view dtype_name(ScalarType type);
std::optional<ScalarType> parse_dtype(std::string_view name);
int byte_size(ScalarType type);

constexpr bool is_float(ScalarType type) { return type >= ScalarType::kFloat16; }
constexpr bool is_half_precision(ScalarType type) {
  return type == ScalarType::kFloat16 || type == ScalarType::kBFloat16;
}
constexpr bool is_signed_integer(ScalarType type) {
  return type >= ScalarType::kInt8 && type <= ScalarType::kInt64;
}

// The product of the dimensions. The caller knows that it fits.
int64_t element_count(std::span<const int64_t> shape);

// Conversions to the 16-bit types round to nearest, ties to even.
uint16_t to_float16(float value);
uint16_t to_bfloat16(float value);
float from_float16(uint16_t bits);
float from_bfloat16(uint16_t bits);

}  // namespace tctune
