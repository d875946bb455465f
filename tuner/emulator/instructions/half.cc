#include "tuner/emulator/instructions/half.h"

#include <algorithm>

namespace tctune::emulator {
namespace {

struct Format {
  int fraction_bits;
  int least_exponent;  // of a normal number; the greatest is one more than its negation
};

Format format_of(Type type) {
  if (type == Type::kF16 || type == Type::kF16x2) return {10, -14};
  if (type == Type::kTf32) return {10, -126};
  return {is_brain(type) ? 7 : 23, -126};
}

double flush_denormal(double value, Type type) {
  const bool tiny = std::abs(value) < std::ldexp(1, format_of(type).least_exponent);
  return tiny ? std::copysign(0.0, value) : value;
}

double round_to_format(double value, Format format, Rounding rounding) {
  if (!std::isfinite(value) || value == 0) return value;
  const int last_place = std::max(std::ilogb(value), format.least_exponent) - format.fraction_bits;
  const double rounded =
      std::ldexp(round_to_integer(std::ldexp(value, -last_place), rounding), last_place);
  const double largest =
      std::ldexp(2 - std::ldexp(1, -format.fraction_bits), 1 - format.least_exponent);
  if (std::abs(rounded) <= largest) return rounded;
  const bool inwards =
      rounding == Rounding::kZero || rounding == (value > 0 ? Rounding::kDown : Rounding::kUp);
  return std::copysign(inwards ? largest : HUGE_VAL, value);
}

}  // namespace

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kDown:
      return std::floor(value);
    case Rounding::kUp:
      return std::ceil(value);
    case Rounding::kZero:
      return std::trunc(value);
    case Rounding::kAway:
      return std::round(value);
    default:
      return std::rint(value);
  }
}

double float_value(uint64_t bits, Type type, bool flush) {
  if (type == Type::kF64) return std::bit_cast<double>(bits);
  const auto word = static_cast<uint32_t>(bits);
  const float value = !is_half(type)   ? std::bit_cast<float>(word)
                      : is_brain(type) ? from_bfloat16(word)
                                       : from_float16(word);
  return flush ? flush_denormal(value, type) : value;
}

uint64_t float_bits(double value, Type type, const Mode& mode) {
  if (mode.saturate) value = saturate(value);
  if (mode.relu && value <= 0) value = 0;
  if (type == Type::kF64) return std::bit_cast<uint64_t>(value);
  value = round_to_format(value, format_of(type), mode.rounding);
  const auto exact = static_cast<float>(mode.flush ? flush_denormal(value, type) : value);
  if (is_half(type)) return is_brain(type) ? to_bfloat16(exact) : to_float16(exact);
  return std::isnan(exact) ? 0x7fffffff : std::bit_cast<uint32_t>(exact);
}

}  // namespace tctune::emulator
