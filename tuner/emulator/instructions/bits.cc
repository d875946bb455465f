// Logic, shifts and bit fields.
#include <algorithm>

#include "tuner/emulator/instructions/instructions.h"
#include "tuner/emulator/instructions/lanewise.h"

namespace tctune::emulator {
namespace {

Cost word_cost(Type type, Role role = Role::kOther) {
  // A comparison combines its result with another predicate at no cost.
  return {kIntegerPipe, static_cast<uint8_t>((bytes_of(type) + 3) / 4), 0, role};
}

template <typename Combine>
void combine_predicates(Warp& warp, const Instruction& instruction, Mask mask) {
  const auto& slots = instruction.slots;
  warp.set_predicate(slots[0], Combine()(warp.predicate(slots[1]), warp.predicate(slots[2])), mask);
}

template <typename Combine>
Routine combining(Type type) {
  if (type == Type::kPred) return {combine_predicates<Combine>};
  return for_word(type, []<typename W>(W) {
    return vectorised([](W a, W b) -> W { return Combine()(a, b); });
  });
}

// Shifts by the width or more leave nothing, or only the sign.
Routine shift_left_routine(Type type) {
  return for_word(type, []<typename W>(W) {
    return vectorised([](W a, uint32_t by) -> W {
      return a << (by & (8 * sizeof(W) - 1)) & -static_cast<W>(by < 8 * sizeof(W));
    });
  });
}

Routine shift_right_routine(Type type) {
  return for_integer(type, []<typename T>(T) {
    return vectorised([](T a, uint32_t by) -> T {
      constexpr uint32_t kLast = 8 * sizeof(T) - 1;
      const T shifted = a >> (by < kLast ? by : kLast);
      return std::is_signed_v<T> || by <= kLast ? shifted : 0;
    });
  });
}

uint64_t low_bits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

template <typename W>
W extract_field(W a, uint32_t start, uint32_t length, bool is_signed) {
  constexpr uint32_t kBits = 8 * sizeof(W);
  start &= 0xff;
  length &= 0xff;
  const W kept = low_bits(start < kBits ? std::min(length, kBits - start) : 0);
  const bool negative =
      is_signed && length > 0 && (a >> std::min(start + length - 1, kBits - 1) & 1) != 0;
  return (a >> start % kBits & kept) | (negative ? ~kept : 0);
}

template <typename W>
W insert_field(W field, W base, uint32_t start, uint32_t length) {
  start &= 0xff;
  if (start >= 8 * sizeof(W)) return base;
  const W place = low_bits(length & 0xff) << start;
  return (base & ~place) | (field << start & place);
}

uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selectors) {
  const uint64_t bytes = uint64_t{b} << 32 | a;
  uint32_t result = 0;
  for (int index = 0; index < 4; ++index) {
    const uint32_t selector = selectors >> 4 * index;
    const auto byte = static_cast<int8_t>(bytes >> 8 * (selector & 7));
    result |= static_cast<uint8_t>((selector & 8) != 0 ? byte >> 7 : byte) << 8 * index;
  }
  return result;
}

uint32_t look_up_bits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  const auto entry = [&](int row) { return -(table >> row & 1); };
  const auto by_c = [&](int row) { return (c & entry(row + 1)) | (~c & entry(row)); };
  const auto by_b = [&](int row) { return (b & by_c(row + 2)) | (~b & by_c(row)); };
  return (a & by_b(4)) | (~a & by_b(0));
}

void decode_funnel_shift(Decoder& decoder, Type type) {
  const int right = decoder.take_any({"l", "r"});
  const int clamp = decoder.take_any({"wrap", "clamp"});
  decoder.require(right >= 0 && clamp >= 0 && type == Type::kB32);
  const Routine routine =
      scalar([](uint32_t low, uint32_t high, uint32_t by, Mode mode) -> uint32_t {
        by = mode.saturate ? std::min(by, 32U) : by % 32;
        return (uint64_t{high} << 32 | low) >> (mode.variant != 0 ? by : 32 - by);
      });
  decoder.emit_plain(routine, type, {type, type, type}, kOneInteger,
                     {.saturate = clamp == 1, .variant = static_cast<uint8_t>(right)});
}

// popc, clz and bfind, which give 32 bits whatever they read.
void decode_bit_count(Decoder& decoder, Type type) {
  const std::string_view opcode = decoder.opcode();
  const Mode mode{.type = type, .variant = opcode == "bfind" && decoder.take("shiftamt")};
  const Routine routine = for_word(type, [&]<typename W>(W) {
    if (opcode == "popc") return scalar([](W a) -> uint32_t { return std::popcount(a); });
    if (opcode == "clz") return scalar([](W a) -> uint32_t { return std::countl_zero(a); });
    return scalar([](W a, Mode mode) -> uint32_t {
      if (integer_value(a, mode.type) < 0) a = ~a;
      return mode.variant != 0 && a != 0 ? std::countl_zero(a) : std::bit_width(a) - 1;
    });
  });
  decoder.emit_plain(routine, Type::kU32, {type}, {kSpecialPipe, word_cost(type).count}, mode);
}

bool decode_field(Decoder& decoder, Type type) {
  constexpr Type kU32 = Type::kU32;
  const std::string_view opcode = decoder.opcode();
  if (bytes_of(type) < 4) return false;
  if (opcode == "popc" || opcode == "clz" || opcode == "bfind") {
    decode_bit_count(decoder, type);
  } else if (opcode == "bfe") {
    const Routine routine = for_word(type, []<typename W>(W) {
      return scalar([](W a, uint32_t start, uint32_t length, Mode mode) {
        return extract_field(a, start, length, is_signed(mode.type));
      });
    });
    decoder.emit_plain(routine, type, {type, kU32, kU32}, word_cost(type), {.type = type});
  } else if (opcode == "bfi") {
    const Routine routine = for_word(type, []<typename W>(W) {
      return scalar([](W field, W base, uint32_t start, uint32_t length) {
        return insert_field(field, base, start, length);
      });
    });
    decoder.emit_plain(routine, type, {type, type, kU32, kU32}, word_cost(type));
  } else if (opcode == "brev") {
    const Routine routine = for_word(type, []<typename W>(W) {
      return scalar([](W a) {
        W reversed = 0;
        for (size_t bit = 0; bit < 8 * sizeof(W); ++bit) reversed = reversed << 1 | (a >> bit & 1);
        return reversed;
      });
    });
    decoder.emit_plain(routine, type, {type}, word_cost(type));
  } else if (opcode == "prmt" && type == Type::kB32) {
    decoder.emit_plain(
        vectorised([](uint32_t a, uint32_t b, uint32_t c) { return permute_bytes(a, b, c); }), type,
        {type, type, type}, kOneInteger);
  } else if (opcode == "lop3" && type == Type::kB32) {
    const Routine routine = vectorised([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
      return look_up_bits(a, b, c, table);
    });
    decoder.emit_plain(routine, type, {type, type, type, type}, kOneInteger);
  } else if (opcode == "shf") {
    decode_funnel_shift(decoder, type);
  } else {
    return false;
  }
  return true;
}

}  // namespace

Routine logic_routine(Logic logic, Type type) {
  if (logic == Logic::kAnd) return combining<std::bit_and<>>(type);
  return logic == Logic::kOr ? combining<std::bit_or<>>(type) : combining<std::bit_xor<>>(type);
}

bool decode_bits(Decoder& decoder, Type type) {
  const std::string_view opcode = decoder.opcode();
  if (opcode == "and" || opcode == "or" || opcode == "xor") {
    const Logic logic = opcode == "and" ? Logic::kAnd : opcode == "or" ? Logic::kOr : Logic::kXor;
    decoder.emit_plain(logic_routine(logic, type), type, {type, type}, word_cost(type));
  } else if (opcode == "not") {
    decoder.expect_operands(2, 2);
    decoder.emit(logic_routine(Logic::kXor, type), {decoder.write(0, type)},
                 {decoder.read(1, type), decoder.constant(~uint64_t{0}, type)}, word_cost(type));
  } else if (opcode == "shl") {
    decoder.emit_plain(shift_left_routine(type), type, {type, Type::kU32},
                       word_cost(type, Role::kScale));
  } else if (opcode == "shr") {
    decoder.emit_plain(shift_right_routine(type), type, {type, Type::kU32}, word_cost(type));
  } else if (opcode == "cnot") {
    const Routine routine = for_word(type, []<typename W>(W) {
      return scalar([](W a, Mode mode) -> W { return integer_value(a, mode.type) == 0; });
    });
    decoder.emit_plain(routine, type, {type}, word_cost(type), {.type = type});
  } else {
    return decode_field(decoder, type);
  }
  return true;
}

}  // namespace tctune::emulator
