// cvt.
#include <algorithm>

#include "tuner/emulator/instructions/half.h"
#include "tuner/emulator/instructions/instructions.h"

namespace tctune::emulator {
namespace {

// Bits of Mode::variant.
constexpr uint8_t kToWhole = 1;   // rounds to a whole number
constexpr uint8_t kToFinite = 2;  // .satfinite

// The nearest double whose last bit is odd, unless it is exact, so that rounding again is right.
double round_to_odd(__int128_t value) {
  const auto nearest = static_cast<double>(value);
  const auto back = static_cast<__int128_t>(nearest);
  if (back == value || (std::bit_cast<uint64_t>(nearest) & 1) != 0) return nearest;
  return std::nextafter(nearest, back < value ? HUGE_VAL : -HUGE_VAL);
}

double round_to_double(__int128_t value, Rounding rounding) {
  const auto nearest = static_cast<double>(value);
  const auto back = static_cast<__int128_t>(nearest);
  if (rounding == Rounding::kZero) rounding = value < 0 ? Rounding::kUp : Rounding::kDown;
  if (rounding == Rounding::kUp && back < value) return std::nextafter(nearest, HUGE_VAL);
  if (rounding == Rounding::kDown && back > value) return std::nextafter(nearest, -HUGE_VAL);
  return nearest;
}

uint64_t convert_integer(__int128_t value, Mode mode) {
  if (is_integer(mode.type)) {
    return integer_value(mode.saturate ? clamp_to(value, mode.type) : value, mode.type);
  }
  return float_bits(
      mode.type == Type::kF64 ? round_to_double(value, mode.rounding) : round_to_odd(value),
      mode.type, mode);
}

uint64_t convert_float(uint64_t bits, Mode mode) {
  // .ftz concerns only float32.
  double value = float_value(bits, mode.source_type, mode.flush && mode.source_type == Type::kF32);
  mode.flush = mode.flush && mode.type == Type::kF32;
  if ((mode.variant & kToWhole) != 0) value = round_to_integer(value, mode.rounding);
  if (is_integer(mode.type)) {
    if (!std::isnan(value)) return clamp_to(std::clamp(value, -0x1p65, 0x1p65), mode.type);
    const bool gives_zero = mode.source_type != Type::kF64 && bytes_of(mode.type) < 8;
    return gives_zero ? 0 : integer_value(uint64_t{1} << (8 * bytes_of(mode.type) - 1), mode.type);
  }
  const uint64_t result = float_bits(value, mode.type, mode);
  if ((mode.variant & kToFinite) == 0 || !std::isinf(float_value(result, mode.type))) return result;
  return result - (mode.type == Type::kTf32 ? 1 << 13 : 1);
}

Routine general_routine(const Mode& mode) {
  return for_word(mode.type, [&]<typename To>(To) {
    return for_word(mode.source_type, []<typename From>(From) {
      return scalar([](From bits, Mode mode) -> To {
        return is_float(mode.source_type)
                   ? convert_float(bits, mode)
                   : convert_integer(integer_value(bits, mode.source_type), mode);
      });
    });
  });
}

Routine integer_routine(Type to, Type from) {
  if (bytes_of(to) >= 4 && bytes_of(from) >= 4) {
    return bytes_of(to) == bytes_of(from) ? move_routine(to)
                                          : resize_routine(bytes_of(from) == 8 ? Type::kU64 : from);
  }
  if (bytes_of(to) == 8 || bytes_of(from) == 8) return {};
  return vectorised([](uint32_t a, Mode mode) {
    const auto extend = [](uint32_t word, Type type) {
      const uint32_t kept = 0xffffffff >> (32 - 8 * bytes_of(type));
      const uint32_t sign = is_signed(type) ? kept / 2 + 1 : 0;
      return ((word & kept) ^ sign) - sign;
    };
    return extend(extend(a, mode.source_type), mode.type);
  });
}

Routine whole_float_routine(Rounding rounding) {
  if (rounding == Rounding::kAway) return {};
  // Adding 2^23 under the instruction's rounding drops the fraction.
  return with_mode([](float a) {
    const float shift = std::copysign(0x1p23F, a);
    const bool has_fraction = (std::bit_cast<uint32_t>(a) & 0x7fffffff) < 0x4b000000;
    return choose(has_fraction, std::copysign(a + shift - shift, a), a);
  });
}

// The conversions that kernels spend time in.
Routine fast_routine(const Mode& mode) {
  const Type to = mode.type;
  const Type from = mode.source_type;
  if (is_integer(to) && is_integer(from))
    return mode.saturate ? Routine() : integer_routine(to, from);
  if (mode.relu || (mode.variant & kToFinite) != 0) return {};
  const bool to_whole = (mode.variant & kToWhole) != 0;
  if (to == Type::kF32 && from == Type::kF32) {
    return to_whole ? whole_float_routine(mode.rounding) : with_mode([](float a) { return a; });
  }
  if (to_whole || mode.saturate) return {};
  if (to == Type::kTf32 && from == Type::kF32 && mode.rounding == Rounding::kAway) {
    return vectorised([](uint32_t a) -> uint32_t {
      return (a & 0x7fffffff) > 0x7f800000 ? 0x7fffe000 : (a + 0x1000) & 0xffffe000;
    });
  }
  if (mode.rounding != Rounding::kNearest) return {};
  if (to == Type::kF32) {
    if (from == Type::kF16) return vectorised([](uint32_t a) { return from_float16(a); });
    if (from == Type::kBf16) return with_mode([](uint32_t a) { return from_bfloat16(a); });
    if (from == Type::kS32) return vectorised([](int32_t a) -> float { return a; });
    if (from == Type::kU32) return vectorised([](uint32_t a) -> float { return a; });
    if (from == Type::kF64) return with_mode([](double a) -> float { return a; });
  } else if (from == Type::kF32) {
    if (to == Type::kF16) return vectorised([](float a) { return to_float16(a); });
    if (to == Type::kBf16) return with_mode([](float a) { return to_bfloat16(a); });
    if (to == Type::kF64) return with_mode([](float a) -> double { return a; });
  }
  return {};
}

Cost cost_of(const Mode& mode) {
  const Type to = mode.type;
  const Type from = mode.source_type;
  if (is_integer(to) && is_integer(from)) {
    const bool extends = bytes_of(to) > bytes_of(from) && (is_signed(from) || bytes_of(from) < 4);
    return extends || mode.saturate ? kOneInteger : kFree;
  }
  if (to == Type::kF64 || from == Type::kF64) return {kFloat64Pipe, 2};
  if (to == Type::kTf32) return {kIntegerPipe, 2};
  const bool is_cheap = is_float(to) && is_float(from) && (mode.variant & kToWhole) == 0;
  return {is_cheap ? kFloat32Pipe : kSpecialPipe, 1};
}

void emit_conversion(Decoder& decoder, Value result, Value source, const Mode& mode, Cost cost) {
  const Routine fast = fast_routine(mode);
  decoder.emit(fast.portable != nullptr ? fast : general_routine(mode), {result}, {source}, cost,
               mode);
}

}  // namespace

void decode_convert(Decoder& decoder) {
  Mode mode = decoder.take_float_mode();
  if (const int rounding = decoder.take_any({"rni", "rmi", "rpi", "rzi"}); rounding >= 0) {
    mode.rounding = static_cast<Rounding>(rounding);
    mode.variant = kToWhole;
  }
  if (decoder.take("rna")) mode.rounding = Rounding::kAway;
  if (decoder.take("satfinite")) mode.variant |= kToFinite;
  const Type to = mode.type = decoder.take_type();
  const Type from = mode.source_type = decoder.take_type();
  decoder.require(to != Type::kPred && from != Type::kPred && !is_packed(from));
  decoder.expect_operands(2 + is_packed(to), 2 + is_packed(to));
  if (!is_packed(to)) {
    return emit_conversion(decoder, decoder.write(0, to), decoder.read(1, from), mode,
                           cost_of(mode));
  }
  // The first source becomes the upper half.
  mode.type = is_brain(to) ? Type::kBf16 : Type::kF16;
  const Value high = decoder.temporary(mode.type);
  const Value low = decoder.temporary(mode.type);
  emit_conversion(decoder, high, decoder.read(1, from), mode, kFree);
  emit_conversion(decoder, low, decoder.read(2, from), mode, kFree);
  decoder.emit(pack_halves_routine(), {decoder.write(0, to)}, {low, high}, kOneInteger);
}

}  // namespace tctune::emulator
