#include "tuner/measure/child/partial_results.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <type_traits>

namespace tctune::measure {
namespace {

using lang::Reduction;

template <typename Visitor>
auto with_type(ScalarType type, Visitor visit) {
  switch (type) {  // clang-format off
    case ScalarType::kUInt8: return visit(uint8_t{});
    case ScalarType::kUInt16: return visit(uint16_t{});
    case ScalarType::kUInt32: return visit(uint32_t{});
    case ScalarType::kUInt64: return visit(uint64_t{});
    case ScalarType::kInt8: return visit(int8_t{});
    case ScalarType::kInt16: return visit(int16_t{});
    case ScalarType::kInt32: return visit(int32_t{});
    case ScalarType::kInt64: return visit(int64_t{});
    case ScalarType::kFloat32: return visit(float{});
    case ScalarType::kFloat64: return visit(double{});
    default: throw std::logic_error("no reduction has this type");
  }  // clang-format on
}

template <typename T>
T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  switch (reduction) {
    case Reduction::kProduct:
      return 1;
    case Reduction::kMinimum:
      return Limits::has_infinity ? Limits::infinity() : Limits::max();
    case Reduction::kMaximum:
      return Limits::has_infinity ? -Limits::infinity() : Limits::min();
    default:
      return 0;
  }
}

template <typename T>
T reduce(Reduction reduction, const std::byte* first, size_t stride, int parts) {
  // Floats lose next to nothing, and integers wrap.
  using Wide = std::conditional_t<std::is_floating_point_v<T>, long double, uint64_t>;
  Wide total = reduction == Reduction::kProduct ? 1 : 0;
  T extreme = identity_of<T>(reduction);
  for (int part = 0; part < parts; ++part) {
    T value;
    std::memcpy(&value, first + part * stride, sizeof value);
    const auto wide = static_cast<Wide>(value);  // NOLINT(bugprone-signed-char-misuse)
    total = reduction == Reduction::kProduct ? total * wide : total + wide;
    // With the value second, a NaN loses.
    extreme =
        reduction == Reduction::kMinimum ? std::min(extreme, value) : std::max(extreme, value);
  }
  const bool is_extreme = reduction == Reduction::kMinimum || reduction == Reduction::kMaximum;
  return is_extreme ? extreme : static_cast<T>(total);
}

}  // namespace

uint64_t identity_pattern(Reduction reduction, ScalarType type) {
  return with_type(type, [&]<typename T>(T) {
    constexpr size_t kBytes = 8;
    std::array<T, kBytes / sizeof(T)> pattern{};
    pattern.fill(identity_of<T>(reduction));
    return std::bit_cast<uint64_t>(pattern);
  });
}

void combine_parts(Reduction reduction, ScalarType type, const std::byte* first, size_t stride,
                   int parts, std::span<std::byte> combined) {
  with_type(type, [&]<typename T>(T) {
    for (size_t at = 0; at < combined.size(); at += sizeof(T)) {
      const T value = reduce<T>(reduction, first + at, stride, parts);
      std::memcpy(&combined[at], &value, sizeof value);
    }
  });
}

}  // namespace tctune::measure
