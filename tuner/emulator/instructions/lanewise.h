#pragma once

#include <xmmintrin.h>

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "tuner/emulator/decode/decoder.h"
#include "tuner/emulator/machine/warp.h"

// Makes routines from lambdas that compute one lane. A lambda's parameters are the instruction's
// sources, in order, and then perhaps its Mode. A bool is a predicate.
namespace tctune::emulator {

template <Handler kHandler>
[[gnu::target("avx2,fma,bmi,bmi2,popcnt"), gnu::flatten]] void with_avx2(
    Warp& warp, const Instruction& instruction, Mask mask) {
  kHandler(warp, instruction, mask);
}

template <Handler kHandler>
inline constexpr Routine kBothWays = {kHandler, with_avx2<kHandler>};

// Sets the rounding of the host's float arithmetic for a scope.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) : changed_(rounding != Rounding::kNearest) {
    // Rounding's first four values are in the order of MXCSR's field.
    if (changed_) set(static_cast<unsigned>(rounding) << 13);
  }
  ~RoundingScope() {
    if (changed_) set(_MM_ROUND_NEAREST);
  }
  RoundingScope(const RoundingScope&) = delete;
  RoundingScope& operator=(const RoundingScope&) = delete;

 private:
  // Operands are loaded and results stored within the scope, so that pins the arithmetic too.
  static void set(unsigned mode) {
    asm volatile("" ::: "memory");
    _MM_SET_ROUNDING_MODE(mode);
    asm volatile("" ::: "memory");
  }

  bool changed_;
};

// Chooses between floats without a branch. The compiler keeps `?:` as one where comparing or
// computing a float could trap, and the loop around it then stays scalar.
inline float choose(bool condition, float if_true, float if_false) {
  const uint32_t mask = -static_cast<uint32_t>(condition);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(if_true) & mask) |
                              (std::bit_cast<uint32_t>(if_false) & ~mask));
}

// With `flush`, a float32 denormal becomes a zero of its sign. Other types pass.
template <typename T>
T flush_if(bool flush, T value) {
  if constexpr (std::is_same_v<T, float>) {
    const uint32_t bits = std::bit_cast<uint32_t>(value);
    const uint32_t kept = flush ? 0x80000000 : 0xffffffff;
    return std::bit_cast<float>((bits & 0x7f800000) == 0 ? bits & kept : bits);
  }
  return value;
}

template <typename T>
T saturate(T value) {
  const T positive = value > 0 ? value : 0;  // a NaN too becomes 0
  return positive < 1 ? positive : 1;
}

namespace detail {

template <typename T>
struct Source {
  Source(const Warp& warp, const Instruction& instruction, size_t index)
      : words(warp.lanes<Word<T>>(instruction.slots[index]).data()) {}
  T operator[](int lane) const {
    if constexpr (std::is_floating_point_v<T>) return std::bit_cast<T>(words[lane]);
    return static_cast<T>(words[lane]);
  }
  const Word<T>* words;
};

template <>
struct Source<bool> {
  Source(const Warp& warp, const Instruction& instruction, size_t index)
      : mask(warp.predicate(instruction.slots[index])) {}
  bool operator[](int lane) const { return has_lane(mask, lane); }
  Mask mask;
};

template <>
struct Source<Mode> {
  Source(const Warp& /*warp*/, const Instruction& instruction, size_t /*index*/)
      : mode(instruction.mode) {}
  Mode operator[](int /*lane*/) const { return mode; }
  Mode mode;
};

template <typename T>
Word<T> to_word(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::bit_cast<Word<T>>(value);
  return static_cast<Word<T>>(value);
}

enum class Style { kVector, kVectorWithMode, kScalar };

template <typename Function, Style kStyle, typename Result, typename... Sources>
void compute(const Warp& warp, const Instruction& instruction, Mask mask, Sources... sources) {
  constexpr bool kWithMode = kStyle == Style::kVectorWithMode;
  const Mode mode = instruction.mode;
  const bool flush = kWithMode && mode.flush;
  const auto at = [&](int lane) {
    return flush_if(flush, Function()(flush_if(flush, sources[lane])...));
  };
  if constexpr (std::is_same_v<Result, bool>) {
    Mask results = 0;
    for (int lane = 0; lane < kLanes; ++lane) results |= kLaneBit[lane] & -Mask{at(lane)};
    warp.set_predicate(instruction.slots[0], results, mask);
  } else if constexpr (kStyle == Style::kScalar) {
    auto& results = warp.lanes<Word<Result>>(instruction.slots[0]);
    for_each_lane(mask, [&](int lane) { results[lane] = to_word(at(lane)); });
  } else {
    PerLane<Word<Result>> spare;
    // A result may be a source too, but only of its own lane.
    Word<Result>* results =
        mask == kAllLanes ? warp.lanes<Word<Result>>(instruction.slots[0]).data() : spare.data();
    _Pragma("GCC ivdep") for (int lane = 0; lane < kLanes; ++lane) results[lane] =
        to_word(at(lane));
    if constexpr (kWithMode && std::is_floating_point_v<Result>) {
      for (int lane = 0; lane < (mode.saturate ? kLanes : 0); ++lane) {
        results[lane] = to_word(saturate(std::bit_cast<Result>(results[lane])));
      }
    }
    if (mask != kAllLanes) warp.set(instruction.slots[0], spare, mask);
  }
}

template <typename Function, Style kStyle, typename Call = decltype(&Function::operator())>
struct Lanewise;

template <typename Function, Style kStyle, typename Result, typename... Arguments>
struct Lanewise<Function, kStyle, Result (Function::*)(Arguments...) const> {
  static void handle(Warp& warp, const Instruction& instruction, Mask mask) {
    const RoundingScope scope(kStyle == Style::kVectorWithMode ? instruction.mode.rounding
                                                               : Rounding::kNearest);
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      compute<Function, kStyle, Result>(warp, instruction, mask,
                                        Source<Arguments>(warp, instruction, kIndex + 1)...);
    }
    (std::index_sequence_for<Arguments...>());
  }
};

}  // namespace detail

// For common instructions. The lambda runs for idle lanes too, so it must be safe on any input.
template <typename Function>
constexpr Routine vectorised(Function /*function*/) {
  return kBothWays<detail::Lanewise<Function, detail::Style::kVector>::handle>;
}

// The same, under the instruction's rounding, .ftz and .sat.
template <typename Function>
constexpr Routine with_mode(Function /*function*/) {
  return kBothWays<detail::Lanewise<Function, detail::Style::kVectorWithMode>::handle>;
}

// For rare instructions, which are not worth their time in the build.
template <typename Function>
constexpr Routine scalar(Function /*function*/) {
  return {detail::Lanewise<Function, detail::Style::kScalar>::handle};
}

// The low bits of `word` as a number of the integer type `type`.
inline __int128_t integer_value(uint64_t word, Type type) {
  const int spare = 64 - 8 * bytes_of(type);
  if (is_signed(type)) return static_cast<int64_t>(word << spare) >> spare;
  return word << spare >> spare;
}

inline __int128_t clamp_to(__int128_t value, Type type) {
  const int bits = 8 * bytes_of(type) - is_signed(type);
  const __int128_t most = (__int128_t{1} << bits) - 1;
  const __int128_t least = is_signed(type) ? -most - 1 : 0;
  return value < least ? least : value > most ? most : value;
}

// Returns make(T()) for the C++ integer T that matches a type of 16 bits or more.
template <typename Make>
Routine for_integer(Type type, Make make) {
  if (!is_integer(type)) return {};
  switch (bytes_of(type)) {
    case 2:
      return is_signed(type) ? make(int16_t{}) : make(uint16_t{});
    case 4:
      return is_signed(type) ? make(int32_t{}) : make(uint32_t{});
    case 8:
      return is_signed(type) ? make(int64_t{}) : make(uint64_t{});
    default:
      return {};
  }
}

// Returns make(W()) for the word that holds a value of `type`.
template <typename Make>
Routine for_word(Type type, Make make) {
  if (type == Type::kPred) return {};
  return bytes_of(type) == 8 ? make(uint64_t{}) : make(uint32_t{});
}

}  // namespace tctune::emulator
