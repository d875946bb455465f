#pragma once

#include <bit>
#include <cstdint>

#include "tuner/emulator/instructions/lanewise.h"

// The 16-bit floats. The inline conversions have no branches, so that loops over them vectorise.
namespace tctune::emulator {

inline constexpr uint32_t kHalfNan = 0x7fff;  // in both formats

// These read the low 16 bits.
inline float from_bfloat16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline float from_float16(uint32_t bits) {
  const int32_t size = bits & 0x7fff;
  const uint32_t rebiased = (size << 13) + (size >= 0x7c00 ? 224 << 23 : 112 << 23);
  const float magnitude = choose(size < 0x400, size * 0x1p-24F, std::bit_cast<float>(rebiased));
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | (bits & 0x8000) << 16);
}

// These round to nearest, ties to even.
inline uint32_t to_bfloat16(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? kHalfNan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline uint32_t to_float16(float value) {
  const int32_t size = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  // Beside one half, a float's last bit is worth as much as a float16 denormal's.
  const uint32_t denormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000;
  const int32_t normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const uint32_t is_tiny = -static_cast<uint32_t>(size < 113 << 23);
  const uint32_t magnitude =
      (denormal & is_tiny) | ((normal < 0x7c00 ? normal : 0x7c00) & ~is_tiny);
  const uint32_t is_nan = -static_cast<uint32_t>(size > 0x7f800000);
  return ((magnitude | (std::bit_cast<uint32_t>(value) >> 16 & 0x8000)) & ~is_nan) |
         (kHalfNan & is_nan);
}

template <bool kBrain>
float from_half(uint32_t bits) {
  return kBrain ? from_bfloat16(bits) : from_float16(bits);
}

template <bool kBrain>
uint32_t to_half(float value) {
  return kBrain ? to_bfloat16(value) : to_float16(value);
}

// The exact value of a float of any type, or of the low one of a pair. With `flush`, a denormal
// of 32 bits or fewer is zero.
double float_value(uint64_t bits, Type type, bool flush = false);

// Rounds once to a float of any type, under the rounding, .ftz, .sat and .relu of `mode`.
uint64_t float_bits(double value, Type type, const Mode& mode = {});

// Rounds to a whole number.
double round_to_integer(double value, Rounding rounding);

}  // namespace tctune::emulator
