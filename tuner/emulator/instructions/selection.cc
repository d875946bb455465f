// Comparisons and selections.
#include "tuner/emulator/instructions/half.h"
#include "tuner/emulator/instructions/instructions.h"

namespace tctune::emulator {
namespace {

// A comparison is the set of outcomes for which it holds.
constexpr uint8_t kLess = 1;
constexpr uint8_t kEqual = 2;
constexpr uint8_t kGreater = 4;
constexpr uint8_t kUnordered = 8;

uint8_t take_comparison(Decoder& decoder) {
  // Each name's position, plus one, is its set.
  const int general = decoder.take_any(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (general >= 0) return general + 1;
  const int of_unsigned = decoder.take_any({"lo", "ls", "hi", "hs"});
  decoder.require(of_unsigned >= 0);
  return std::array<uint8_t, 4>{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[of_unsigned];
}

template <typename T>
bool holds(T a, T b, uint32_t outcomes) {
  const auto when = [](bool condition, uint32_t outcome) { return -uint32_t{condition} & outcome; };
  uint32_t outcome = when(a < b, kLess) | when(a == b, kEqual) | when(a > b, kGreater);
  if constexpr (std::is_floating_point_v<T>) outcome |= when(outcome == 0, kUnordered);
  return (outcome & outcomes) != 0;
}

// For a pair of halves, Mode::count is the shift to the one that is compared.
Routine compare_routine(Type type) {
  if (type == Type::kF32)
    return with_mode([](float a, float b, Mode mode) { return holds(a, b, mode.variant); });
  if (type == Type::kF64)
    return vectorised([](double a, double b, Mode mode) { return holds(a, b, mode.variant); });
  if (is_half(type)) {
    return scalar([](uint32_t a, uint32_t b, Mode mode) {
      return holds(float_value(a >> mode.count, mode.type, mode.flush),
                   float_value(b >> mode.count, mode.type, mode.flush), mode.variant);
    });
  }
  return for_integer(type, []<typename T>(T) {
    return vectorised([](T a, T b, Mode mode) { return holds(a, b, mode.variant); });
  });
}

Routine select_routine(Type type) {
  return for_word(type, []<typename W>(W) {
    return vectorised([](W a, W b, bool first) -> W { return b ^ ((a ^ b) & -W{first}); });
  });
}

// The common part of setp and set: a comparison, perhaps combined with a further predicate.
class Comparison {
 public:
  Comparison(Decoder& decoder, Type type)
      : decoder_(decoder),
        mode_{.type = type, .flush = decoder.take("ftz"), .variant = take_comparison(decoder)},
        logic_(decoder.take_any({"and", "or", "xor"})),
        sources_{decoder.read(1, type), decoder.read(2, type)} {
    decoder.expect_operands(3 + (logic_ >= 0), 3 + (logic_ >= 0));
    if (logic_ < 0) return;
    // Copied, since the first of two results may overwrite it.
    other_ = decoder.temporary(Type::kPred);
    decoder.emit(move_routine(Type::kPred), {other_}, {decoder.read(3, Type::kPred)}, kFree);
  }

  // The second result is about the upper half of a pair, and otherwise about the opposite.
  void emit(Value result, bool is_second) {
    Mode mode = mode_;
    mode.count = is_second && is_packed(mode.type) ? 16 : 0;
    if (is_second && !is_packed(mode.type)) mode.variant = ~mode.variant;
    Cost cost = {mode.type == Type::kF64 ? kFloat64Pipe : kIntegerPipe, !is_second};
    if (is_integer(mode.type) && bytes_of(mode.type) == 8) cost.count *= 2;
    decoder_.emit(compare_routine(mode.type), {result}, sources_, cost, mode);
    if (logic_ < 0) return;
    decoder_.emit(logic_routine(static_cast<Logic>(logic_), Type::kPred), {result},
                  {result, other_}, kFree);
  }

 private:
  Decoder& decoder_;
  Mode mode_;
  int logic_;
  std::vector<Value> sources_;
  Value other_ = kNoValue;
};

void decode_set_predicate(Decoder& decoder) {
  Comparison comparison(decoder, decoder.take_type());
  const ptx::Operand& results = decoder.operand(0);
  if (results.kind != ptx::Operand::kPair)
    return comparison.emit(decoder.write(0, Type::kPred), false);
  comparison.emit(decoder.write(results.elements[0], Type::kPred), false);
  comparison.emit(decoder.write(results.elements[1], Type::kPred), true);
}

// Gives 1.0 or all ones where the comparison holds, and zero elsewhere.
void decode_set(Decoder& decoder) {
  const Type result = decoder.take_type();
  const Type source = decoder.take_type();
  Comparison comparison(decoder, source);
  const Value yes =
      decoder.constant(is_float(result) ? float_bits(1, result) : ~uint64_t{0}, result);
  const auto emit_part = [&](Value part, bool is_second) {
    const Value truth = decoder.temporary(Type::kPred);
    comparison.emit(truth, is_second);
    decoder.emit(select_routine(result), {part}, {yes, decoder.constant(0, result), truth}, kFree);
    return part;
  };
  if (!is_packed(source)) {
    emit_part(decoder.write(0, result), false);
    return;
  }
  decoder.require(bytes_of(result) == 4);
  const Value low = emit_part(decoder.temporary(result), false);
  const Value high = emit_part(decoder.temporary(result), true);
  decoder.emit(pack_halves_routine(), {decoder.write(0, result)}, {low, high}, kFree);
}

// Picks by the sign of the third source.
void decode_select_by_sign(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Type tested = decoder.take_type();
  const Value truth = decoder.temporary(Type::kPred);
  decoder.emit(
      compare_routine(tested), {truth}, {decoder.read(3, tested), decoder.constant(0, tested)},
      kOneInteger,
      {.type = tested, .flush = decoder.take("ftz"), .variant = kGreater | kEqual, .count = 0});
  decoder.emit(select_routine(type), {decoder.write(0, type)},
               {decoder.read(1, type), decoder.read(2, type), truth}, kOneInteger);
}

}  // namespace

bool decode_selection(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  if (opcode == "setp") {
    decode_set_predicate(decoder);
  } else if (opcode == "selp") {
    const Type type = decoder.take_type();
    const auto count = static_cast<uint8_t>(bytes_of(type) == 8 ? 2 : 1);
    decoder.emit_plain(select_routine(type), type, {type, type, Type::kPred},
                       {kIntegerPipe, count, 0, Role::kSelect});
  } else if (opcode == "set") {
    decode_set(decoder);
  } else if (opcode == "slct") {
    decode_select_by_sign(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace tctune::emulator
