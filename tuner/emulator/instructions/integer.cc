// Integer arithmetic.
#include <algorithm>

#include "tuner/emulator/instructions/instructions.h"
#include "tuner/emulator/instructions/lanewise.h"

namespace tctune::emulator {
namespace {

// A 64-bit operation takes several 32-bit instructions.
Cost integer_cost(Type type, uint8_t narrow, uint8_t wide, Role role = Role::kOther) {
  return {kIntegerPipe, bytes_of(type) == 8 ? wide : narrow, 0, role};
}

Cost multiply_cost(Type type) {
  return {kFloat32Pipe, static_cast<uint8_t>(bytes_of(type) == 8 ? 3 : 1)};
}

Type twice_as_wide(Type type) { return static_cast<Type>(static_cast<int>(type) + 1); }

template <typename T>
T high_half(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 8,
                                  std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
                                  std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;
  return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b) >> 8 * sizeof(T));
}

template <typename T>
auto wide_product(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 2, uint32_t, uint64_t>;
  return static_cast<Wide>(a) * static_cast<Wide>(b);
}

Routine add_routine(Type type) {
  return for_word(type,
                  []<typename W>(W) { return vectorised([](W a, W b) -> W { return a + b; }); });
}

Routine subtract_routine(Type type) {
  return for_word(type,
                  []<typename W>(W) { return vectorised([](W a, W b) -> W { return a - b; }); });
}

Routine low_product_routine(Type type) {
  return for_word(type,
                  []<typename W>(W) { return vectorised([](W a, W b) -> W { return a * b; }); });
}

Routine high_product_routine(Type type) {
  return for_integer(
      type, []<typename T>(T) { return vectorised([](T a, T b) { return high_half(a, b); }); });
}

Routine wide_product_routine(Type type) {
  return for_integer(type, []<typename T>(T) -> Routine {
    if constexpr (sizeof(T) < 8) return vectorised([](T a, T b) { return wide_product(a, b); });
    return {};
  });
}

// a + b or a - b, with the carry flag coming in, going out or both. A GPU subtracts by adding the
// complement, so a set flag then means no borrow; NVRTC's 128-bit division reads it with addc.
void emit_with_carry(Decoder& decoder, Type type, Value a, Value b, bool subtract, bool carry_in,
                     bool carry_out) {
  const Value flag = decoder.builder().carry();
  const Value in = carry_in ? flag : decoder.constant(subtract, Type::kU32);
  const Value out = decoder.temporary(Type::kU32);
  const Mode mode{.variant = subtract};
  decoder.require(bytes_of(type) >= 4);
  const Routine find_carry = for_word(type, []<typename W>(W) {
    return scalar([](W a, W b, uint32_t carry, Mode mode) -> uint32_t {
      return (__uint128_t{a} + (mode.variant != 0 ? ~b : b) + carry) >> 8 * sizeof(W);
    });
  });
  const Routine find_sum = for_word(type, []<typename W>(W) {
    return scalar([](W a, W b, uint32_t carry, Mode mode) -> W {
      return a + (mode.variant != 0 ? ~b : b) + carry;
    });
  });
  decoder.emit(find_carry, {out}, {a, b, in}, kFree, mode);
  decoder.emit(find_sum, {decoder.write(0, type)}, {a, b, in}, integer_cost(type, 1, 2), mode);
  if (carry_out) decoder.emit(move_routine(Type::kU32), {flag}, {out}, kFree);
}

void decode_sum(Decoder& decoder, Type type) {
  const bool subtract = decoder.opcode().starts_with("sub");
  const bool carry_in = decoder.opcode().ends_with('c');
  if (const bool carry_out = decoder.take("cc"); carry_in || carry_out) {
    return emit_with_carry(decoder, type, decoder.read(1, type), decoder.read(2, type), subtract,
                           carry_in, carry_out);
  }
  Routine routine = subtract ? subtract_routine(type) : add_routine(type);
  if (type == Type::kS32 && decoder.take("sat")) {
    routine = scalar([](int32_t a, int32_t b, Mode mode) -> int32_t {
      return clamp_to(mode.variant != 0 ? int64_t{a} - b : int64_t{a} + b, Type::kS32);
    });
  }
  decoder.emit_plain(routine, type, {type, type}, integer_cost(type, 1, 2, Role::kAdd),
                     {.variant = subtract});
}

// mul, mad, madc, mul24 and mad24.
void decode_product(Decoder& decoder, Type type) {
  enum Part { kLow, kHigh, kWide };
  const int part = decoder.take_any({"lo", "hi", "wide"});
  decoder.require(part >= 0);
  const bool adds = decoder.opcode().starts_with("mad");
  const bool carry_in = decoder.opcode() == "madc";
  const bool carry_out = decoder.take("cc");
  const bool is_24 = decoder.opcode().ends_with("24");
  if (adds && part == kLow && !carry_in && !carry_out && !is_24) {
    decoder.emit_plain(
        for_word(type, []<typename W>(
                           W) { return vectorised([](W a, W b, W c) -> W { return a * b + c; }); }),
        type, {type, type, type}, multiply_cost(type));
    return;
  }

  decoder.expect_operands(3 + adds, 3 + adds);
  const Type result = part == kWide ? twice_as_wide(type) : type;
  Routine routine = part == kLow    ? low_product_routine(type)
                    : part == kHigh ? high_product_routine(type)
                                    : wide_product_routine(type);
  if (is_24) {
    decoder.require(bytes_of(type) == 4 && part != kWide);
    routine = scalar([](uint32_t a, uint32_t b, Mode mode) -> uint32_t {
      const auto cut = [&](uint32_t x) {
        return static_cast<int64_t>(integer_value(x << 8, mode.type) >> 8);
      };
      return cut(a) * cut(b) >> (mode.variant == kHigh ? 16 : 0);
    });
  }
  Cost cost = multiply_cost(type);
  if (part != kHigh && bytes_of(type) <= 4) cost.role = Role::kScale;
  const std::vector<Value> factors = {decoder.read(1, type), decoder.read(2, type)};
  const Value product = adds ? decoder.temporary(result) : decoder.write(0, result);
  decoder.emit(routine, {product}, factors, cost,
               {.type = type, .variant = static_cast<uint8_t>(part)});
  if (!adds) return;
  const Value addend = decoder.read(3, result);
  if (carry_in || carry_out) {
    return emit_with_carry(decoder, type, product, addend, false, carry_in, carry_out);
  }
  decoder.emit(add_routine(result), {decoder.write(0, result)}, {product, addend},
               integer_cost(result, 1, 2, Role::kAdd));
}

// Division by zero gives all ones, as it does on a GPU.
template <typename T>
T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -static_cast<Word<T>>(a);
  return a / b;
}

void decode_division(Decoder& decoder, Type type) {
  const Routine routine = for_integer(type, []<typename T>(T) {
    return scalar([](T a, T b, Mode mode) -> T {
      const T whole = quotient(a, b);
      if (mode.variant == 0 || b == 0) return whole;
      return static_cast<Word<T>>(a) - static_cast<Word<T>>(whole) * static_cast<Word<T>>(b);
    });
  });
  Operation& operation = decoder.emit_plain(routine, type, {type, type}, integer_cost(type, 4, 12),
                                            {.variant = decoder.opcode() == "rem"});
  // ptxas multiplies by the reciprocal of a constant, and has to find that of anything else.
  if (decoder.builder().value(operation.sources[1]).is_constant) return;
  operation.cost = integer_cost(type, 17, 70);
  operation.cost.special = 3;
}

void decode_extreme(Decoder& decoder, Type type) {
  const bool least = decoder.opcode() == "min";
  const Routine routine = for_integer(type, [&]<typename T>(T) {
    return least ? vectorised([](T a, T b) -> T { return a < b ? a : b; })
                 : vectorised([](T a, T b) -> T { return a < b ? b : a; });
  });
  decoder.emit_plain(routine, type, {type, type}, integer_cost(type, 1, 4));
}

void decode_dot_product(Decoder& decoder, Type first) {
  const bool pairs = decoder.opcode() == "dp2a";
  const bool high = pairs && decoder.take_any({"lo", "hi"}) == 1;
  const Mode mode{.type = first,
                  .source_type = decoder.take_type(),
                  .variant = high,
                  .count = static_cast<uint8_t>(pairs ? 2 : 4)};
  const Routine routine = scalar([](uint32_t a, uint32_t b, uint32_t sum, Mode mode) {
    const auto field = [](uint32_t word, int index, int bits, Type type) -> uint32_t {
      return integer_value(word << (32 - bits * (index + 1)), type) >> (32 - bits);
    };
    for (int index = 0; index < mode.count; ++index) {
      sum += field(a, index, 32 / mode.count, mode.type) *
             field(b, index + 2 * mode.variant, 8, mode.source_type);
    }
    return sum;
  });
  decoder.emit_plain(routine, Type::kU32, {Type::kU32, Type::kU32, Type::kU32}, {kFloat32Pipe, 1},
                     mode);
}

}  // namespace

bool decode_integer(Decoder& decoder, Type type) {
  const std::string_view opcode = decoder.opcode();
  if (!is_integer(type)) return false;
  if (opcode == "add" || opcode == "sub" || opcode == "addc" || opcode == "subc") {
    decode_sum(decoder, type);
  } else if (opcode == "mul" || opcode == "mad" || opcode == "madc" || opcode == "mul24" ||
             opcode == "mad24") {
    decode_product(decoder, type);
  } else if (opcode == "div" || opcode == "rem") {
    decode_division(decoder, type);
  } else if (opcode == "min" || opcode == "max") {
    decode_extreme(decoder, type);
  } else if (opcode == "dp4a" || opcode == "dp2a") {
    decode_dot_product(decoder, type);
  } else if (opcode == "neg") {
    decoder.emit_plain(
        for_word(type, []<typename W>(W) { return vectorised([](W a) -> W { return -a; }); }), type,
        {type}, integer_cost(type, 1, 2));
  } else if (opcode == "abs") {
    decoder.emit_plain(for_word(type,
                                []<typename W>(W) {
                                  return scalar([](W a, Mode mode) -> W {
                                    return integer_value(a, mode.type) < 0 ? -a : a;
                                  });
                                }),
                       type, {type}, integer_cost(type, 1, 4), {.type = type});
  } else if (opcode == "sad") {
    decoder.emit_plain(
        for_word(type,
                 []<typename W>(W) {
                   return scalar([](W a, W b, W c, Mode mode) -> W {
                     return c + (integer_value(a, mode.type) < integer_value(b, mode.type) ? b - a
                                                                                           : a - b);
                   });
                 }),
        type, {type, type, type}, integer_cost(type, 1, 6), {.type = type});
  } else {
    return false;
  }
  return true;
}

}  // namespace tctune::emulator
