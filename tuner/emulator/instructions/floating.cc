// Float arithmetic. Approximate instructions give the exact result, rounded: a GPU's differs in
// the last bits.
#include <algorithm>
#include <numbers>

#include "tuner/emulator/instructions/half.h"
#include "tuner/emulator/instructions/instructions.h"

namespace tctune::emulator {
namespace {

// clang-format off
enum Function : uint8_t {
  kAdd, kSub, kMul, kFma, kDiv, kMin, kMax, kMinOrNan, kMaxOrNan, kCopySign,
  kAbs, kNeg, kRcp, kSqrt, kRsqrt, kEx2, kLg2, kSin, kCos, kTanh,
};
// clang-format on

struct Entry {
  std::string_view opcode;
  Function function;
  int sources;
};

constexpr Entry kEntries[] = {
    {"add", kAdd, 2},   {"sub", kSub, 2},     {"mul", kMul, 2},           {"fma", kFma, 3},
    {"mad", kFma, 3},   {"div", kDiv, 2},     {"min", kMin, 2},           {"max", kMax, 2},
    {"abs", kAbs, 1},   {"neg", kNeg, 1},     {"copysign", kCopySign, 2}, {"rcp", kRcp, 1},
    {"sqrt", kSqrt, 1}, {"rsqrt", kRsqrt, 1}, {"ex2", kEx2, 1},           {"lg2", kLg2, 1},
    {"sin", kSin, 1},   {"cos", kCos, 1},     {"tanh", kTanh, 1},
};

// A NaN loses to a number, and -0 is less than +0. In integers, so that it vectorises.
template <bool kLeast, typename T>
T extreme(T a, T b) {
  using Bits = std::make_signed_t<Word<T>>;
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  constexpr Bits kInfinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  const auto rank = [](T value) {
    const Bits bits = std::bit_cast<Bits>(value);
    const Bits ordered = bits < 0 ? bits ^ kMagnitude : bits;
    return (bits & kMagnitude) > kInfinity ? (kLeast ? kMagnitude : ~kMagnitude) : ordered;
  };
  return std::bit_cast<T>((rank(a) < rank(b)) == kLeast ? std::bit_cast<Bits>(a)
                                                        : std::bit_cast<Bits>(b));
}

// 2^x, within 0.51 of a float's last place. Every exp comes through here, so it vectorises.
float power_of_two(float x) {
  const double clamped = extreme<true>(extreme<false>(x, -200.F), 200.F);
  constexpr double kShift = 0x1.8p52 + 1023;  // leaves the biased whole part in the low bits
  const double shifted = clamped + kShift;
  const double rest = (clamped - (shifted - kShift)) * std::numbers::ln2;
  double series = 1.0 / 40320;
  series = series * rest + 1.0 / 5040;
  series = series * rest + 1.0 / 720;
  series = series * rest + 1.0 / 120;
  series = series * rest + 1.0 / 24;
  series = series * rest + 1.0 / 6;
  series = series * rest + 0.5;
  series = (series * rest + 1) * rest + 1;
  const double scale = std::bit_cast<double>(std::bit_cast<uint64_t>(shifted) << 52);
  return choose(std::isnan(x), x, static_cast<float>(series * scale));
}

double evaluate(Function function, double a, double b, double c) {
  // clang-format off
  switch (function) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kFma: return std::fma(a, b, c);
    case kDiv: return a / b;
    case kMin: return extreme<true>(a, b);
    case kMax: return extreme<false>(a, b);
    case kMinOrNan: return std::isunordered(a, b) ? NAN : extreme<true>(a, b);
    case kMaxOrNan: return std::isunordered(a, b) ? NAN : extreme<false>(a, b);
    case kCopySign: return std::copysign(b, a);
    case kAbs: return std::abs(a);
    case kNeg: return -a;
    case kRcp: return 1 / a;
    case kSqrt: return std::sqrt(a);
    case kRsqrt: return 1 / std::sqrt(a);
    case kEx2: return std::exp2(a);
    case kLg2: return std::log2(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTanh: return std::tanh(a);
  }
  // clang-format on
  return NAN;
}

// Any function on any type, through double precision. Takes three sources.
template <typename W>
W evaluate_bits(W a, W b, W c, const Mode& mode) {
  const auto part = [&](int shift) -> W {
    const auto value = [&](W bits) { return float_value(bits >> shift, mode.type, mode.flush); };
    const double exact =
        evaluate(static_cast<Function>(mode.variant), value(a), value(b), value(c));
    return float_bits(exact, mode.type, mode) << shift;
  };
  return is_packed(mode.type) ? part(0) | part(16) : part(0);
}

template <typename T>
Routine native_routine(Function function, const Mode& mode) {
  const bool plain = mode.rounding == Rounding::kNearest && !mode.flush && !mode.saturate;
  const auto either = [plain](auto lambda) {
    return plain ? vectorised(lambda) : with_mode(lambda);
  };
  // clang-format off
  switch (function) {
    case kAdd: return either([](T a, T b) { return a + b; });
    case kSub: return either([](T a, T b) { return a - b; });
    case kMul: return either([](T a, T b) { return a * b; });
    case kFma: return either([](T a, T b, T c) { return std::fma(a, b, c); });
    case kDiv: return with_mode([](T a, T b) { return a / b; });
    case kMin: return either([](T a, T b) { return extreme<true>(a, b); });
    case kMax: return either([](T a, T b) { return extreme<false>(a, b); });
    case kCopySign: return vectorised([](T a, T b) { return std::copysign(b, a); });
    case kAbs: return with_mode([](T a) { return std::abs(a); });
    case kNeg: return with_mode([](T a) { return -a; });
    case kRcp: return with_mode([](T a) { return 1 / a; });
    case kSqrt: return with_mode([](T a) { return std::sqrt(a); });
    case kRsqrt: return with_mode([](T a) -> T { return 1 / std::sqrt(double{a}); });
    default: break;
  }
  // clang-format on
  if constexpr (std::is_same_v<T, float>) {
    if (function == kEx2) return with_mode([](float a) { return power_of_two(a); });
    if (function == kLg2) return with_mode([](float a) { return std::log2(a); });
  }
  return {};
}

// Float32 has over twice the digits of either 16-bit type, so rounding through it is harmless.
// Both halves of the word are computed, which suits single values and pairs alike.
template <bool kBrain>
Routine half_routine(Function function) {
  const auto through_float = []<typename Operation>(Operation) {
    return vectorised([](uint32_t a, uint32_t b) {
      const auto part = [&](int shift) {
        return to_half<kBrain>(
            Operation()(from_half<kBrain>(a >> shift), from_half<kBrain>(b >> shift)));
      };
      return part(0) | part(16) << 16;
    });
  };
  if (function == kAdd) return through_float(std::plus<float>());
  if (function == kSub) return through_float(std::minus<float>());
  return function == kMul ? through_float(std::multiplies<float>()) : Routine();
}

Routine fast_routine(Function function, const Mode& mode) {
  if (mode.type == Type::kF32) return native_routine<float>(function, mode);
  if (mode.type == Type::kF64) return native_routine<double>(function, mode);
  if (mode.flush || mode.saturate || mode.relu || mode.rounding != Rounding::kNearest) return {};
  return is_brain(mode.type) ? half_routine<true>(function) : half_routine<false>(function);
}

Cost cost_of(Function function, Type type, bool approximate) {
  const Pipe pipe = type == Type::kF64 ? kFloat64Pipe : kFloat32Pipe;
  if (function <= kFma) return {pipe, 1, 0, Role::kArithmetic};
  if (function == kAbs || function == kNeg) return kFree;  // modifiers of the next instruction
  if (function == kDiv) return {pipe, static_cast<uint8_t>(approximate ? 1 : 8), 1};
  if (function < kAbs) return {type == Type::kF64 ? kFloat64Pipe : kIntegerPipe, 1};
  return {pipe, static_cast<uint8_t>(approximate ? 0 : 6), 1};
}

void decode_test(Decoder& decoder, Type type) {
  const int test =
      decoder.take_any({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  decoder.require(test >= 0 && !is_half(type));
  const Routine routine = for_word(type, []<typename W>(W) {
    return scalar([](W bits, Mode mode) {
      const int kind =
          std::fpclassify(std::bit_cast<std::conditional_t<sizeof(W) == 8, double, float>>(bits));
      // PTX counts zero as normal.
      const std::array<bool, 6> answers = {kind != FP_INFINITE && kind != FP_NAN,
                                           kind == FP_INFINITE,
                                           kind != FP_NAN,
                                           kind == FP_NAN,
                                           kind == FP_NORMAL || kind == FP_ZERO,
                                           kind == FP_SUBNORMAL};
      return static_cast<bool>(answers[mode.variant]);
    });
  });
  decoder.emit_plain(routine, Type::kPred, {type}, kOneInteger,
                     {.variant = static_cast<uint8_t>(test)});
}

}  // namespace

bool decode_floating(Decoder& decoder, Type type) {
  if (decoder.opcode() == "testp") {
    decode_test(decoder, type);
    return true;
  }
  const auto entry = std::ranges::find(kEntries, decoder.opcode(), &Entry::opcode);
  if (entry == std::end(kEntries) || type == Type::kTf32) return false;
  Function function = entry->function;
  if ((function == kMin || function == kMax) && decoder.take("NaN")) {
    function = function == kMin ? kMinOrNan : kMaxOrNan;
  }
  Mode mode = decoder.take_float_mode();
  mode.type = type;
  mode.variant = function;
  const Cost cost = cost_of(function, type, decoder.take_any({"approx", "full"}) >= 0);
  // Float32 min and max take a third source from sm_100 on.
  const bool chained = entry->sources == 2 && function >= kMin && function <= kMaxOrNan &&
                       decoder.operand_count() == 4;
  decoder.expect_operands(entry->sources + 1, entry->sources + 1 + chained);

  std::vector<Value> sources;
  for (int index = 1; index <= entry->sources; ++index)
    sources.push_back(decoder.read(index, type));
  Routine routine = fast_routine(function, mode);
  if (routine.portable == nullptr) {
    routine = for_word(type, []<typename W>(W) {
      return scalar([](W a, W b, W c, Mode mode) { return evaluate_bits(a, b, c, mode); });
    });
    sources.resize(3, decoder.constant(0, type));
  }
  if (chained) {
    const Value partial = decoder.temporary(type);
    decoder.emit(routine, {partial}, sources, kFree, mode);
    sources[0] = partial;
    sources[1] = decoder.read(3, type);
  }
  decoder.emit(routine, {decoder.write(0, type)}, sources, cost, mode);
  return true;
}

}  // namespace tctune::emulator
