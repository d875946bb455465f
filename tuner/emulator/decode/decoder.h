#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/emulator/decode/builder.h"

namespace tctune::emulator {

// A handler, compiled for any x86-64 and for one with AVX2.
struct Routine {
  Handler portable = nullptr;
  Handler fast = portable;
};

inline constexpr Cost kFree{};
inline constexpr Cost kOneInteger{kIntegerPipe, 1};

// Turns one PTX instruction into operations. A decoding function takes the modifiers that it
// understands, and any that is left makes the instruction unknown.
class Decoder {
 public:
  struct Address {
    Value base = kNoValue;  // narrow in shared and local memory, else wide
    int64_t offset = 0;
    std::optional<Symbol> variable;  // if it was named directly
  };

  Decoder(Builder& builder, const ptx::Statement& statement);
  // Call last.
  void finish();

  Builder& builder() { return builder_; }
  std::string_view opcode() const { return statement_.name; }
  int line() const { return statement_.line; }

  bool take(std::string_view modifier);
  // The index of the one that was there, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  // Takes all that start so.
  void ignore(std::initializer_list<std::string_view> prefixes);
  // The first type not yet taken.
  Type take_type();
  // Takes .rn and its kin, .ftz, .sat and .relu.
  Mode take_float_mode();

  size_t operand_count() const { return statement_.operands.size(); }
  void expect_operands(size_t least, size_t most) const;
  const ptx::Operand& operand(size_t index) const;
  // The `count` elements of a vector operand. A lone operand is a vector of one.
  std::vector<ptx::Operand> elements(size_t index, size_t count) const;

  // A register may be wider than `type`, as in ld, st and cvt.
  Value read(const ptx::Operand& operand, Type type);
  Value write(const ptx::Operand& operand, Type type);
  Value read(size_t index, Type type) { return read(operand(index), type); }
  Value write(size_t index, Type type) { return write(operand(index), type); }
  Address address(size_t index, Space space);
  uint64_t immediate(size_t index) const;
  Symbol symbol(std::string_view name);
  Value temporary(Type type) { return builder_.add_register(storage_of(type)); }
  Value constant(uint64_t bits, Type type) { return builder_.constant(bits, storage_of(type)); }

  // The reference lasts until the next operation is emitted.
  Operation& emit(Routine routine, std::vector<Value> results, std::vector<Value> sources,
                  Cost cost, Mode mode = {});
  // For an instruction whose operands are one result and then its sources, of these types.
  Operation& emit_plain(Routine routine, Type result, std::initializer_list<Type> sources,
                        Cost cost, Mode mode = {});
  // Call just before emitting a warp-wide operation that has `members` among its sources.
  void meet(Meeting meeting, Value members);
  // Ignores the guard from here on, for an instruction that has branched on it.
  void drop_guard() { guard_ = Guard::kNone; }

  [[noreturn]] void unknown() const;
  [[noreturn]] void malformed(const std::string& what) const;
  void require(bool known) const {
    if (!known) unknown();
  }

 private:
  struct Widening {
    Value result;
    Value source;
    Type type;
  };

  std::string spelling() const;
  Value read_name(const ptx::Operand& operand, Type type);
  Value resize(Value value, Type type);

  Builder& builder_;
  const ptx::Statement& statement_;
  std::vector<std::string_view> modifiers_;
  Guard guard_ = Guard::kNone;
  Value predicate_ = kNoValue;
  std::vector<Widening> widenings_;
};

}  // namespace tctune::emulator
