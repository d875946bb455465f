#include "proto/scalar_type.h"

#include <Eigen/Core>
#include <array>
#include <functional>
#include <numeric>

namespace tctune {
namespace {

struct TypeFacts {
  std::string_view name;
  int bytes;
};

// In the order of ScalarType.
constexpr std::array<TypeFacts, 13> kTypes = {{
    {"bool", 1},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

}  // namespace

std::string_view dtype_name(ScalarType type) { return kTypes.at(static_cast<size_t>(type)).name; }

std::optional<ScalarType> parse_dtype(std::string_view name) {
  for (size_t index = 0; index < kTypes.size(); ++index) {
    if (kTypes[index].name == name) return static_cast<ScalarType>(index);
  }
  return std::nullopt;
}

int byte_size(ScalarType type) { return kTypes.at(static_cast<size_t>(type)).bytes; }

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

using Eigen::numext::bit_cast;

uint16_t to_float16(float value) { return bit_cast<uint16_t>(Eigen::half(value)); }
uint16_t to_bfloat16(float value) { return bit_cast<uint16_t>(Eigen::bfloat16(value)); }
float from_float16(uint16_t bits) { return bit_cast<Eigen::half>(bits); }
float from_bfloat16(uint16_t bits) { return bit_cast<Eigen::bfloat16>(bits); }

}  // namespace tctune
