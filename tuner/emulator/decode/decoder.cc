#include "tuner/emulator/decode/decoder.h"

#include <algorithm>

#include "tuner/emulator/fault.h"
#include "tuner/emulator/instructions/instructions.h"

namespace tctune::emulator {

using ptx::Operand;

Decoder::Decoder(Builder& builder, const ptx::Statement& statement)
    : builder_(builder), statement_(statement), modifiers_(statement.modifiers) {
  if (!statement.guard) return;
  predicate_ = read(Operand{.name = statement.guard->name}, Type::kPred);
  guard_ = statement.guard->negated ? Guard::kIfFalse : Guard::kIfTrue;
}

void Decoder::finish() {
  require(modifiers_.empty());
  for (const auto& [result, source, type] : widenings_) {
    emit(resize_routine(is_signed(type) ? Type::kS32 : Type::kU32), {result}, {source}, kFree);
  }
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return &choice - choices.begin();
  }
  return -1;
}

void Decoder::ignore(std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    std::erase_if(modifiers_, [&](std::string_view text) { return text.starts_with(prefix); });
  }
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  unknown();
}

Mode Decoder::take_float_mode() {
  Mode mode;
  mode.rounding = static_cast<Rounding>(std::max(take_any({"rn", "rm", "rp", "rz"}), 0));
  mode.flush = take("ftz");
  mode.saturate = take("sat");
  mode.relu = take("relu");
  return mode;
}

void Decoder::expect_operands(size_t least, size_t most) const {
  if (operand_count() < least) malformed("has too few operands");
  // Newer PTX gives old opcodes further operands.
  require(operand_count() <= most);
}

const Operand& Decoder::operand(size_t index) const {
  if (index >= operand_count()) malformed("has too few operands");
  return statement_.operands[index];
}

std::vector<Operand> Decoder::elements(size_t index, size_t count) const {
  const Operand& whole = operand(index);
  std::vector<Operand> list = whole.kind == Operand::kVector ? whole.elements : std::vector{whole};
  if (list.size() != count) malformed("needs a vector of " + std::to_string(count));
  return list;
}

Symbol Decoder::symbol(std::string_view name) {
  const std::optional<Symbol> found = builder_.find(name);
  if (!found) malformed("uses " + std::string(name) + ", which is not declared");
  return *found;
}

Value Decoder::read(const Operand& operand, Type type) {
  switch (operand.kind) {
    case Operand::kInteger:
    case Operand::kFloat32:
    case Operand::kFloat64:
      return constant(ptx::literal_bits(operand, type), type);
    case Operand::kName:
      return read_name(operand, type);
    default:
      if (operand.kind == Operand::kAddress || operand.elements.size() != 1) {
        malformed("has an operand of the wrong form");
      }
      return read(operand.elements[0], type);
  }
}

Value Decoder::read_name(const Operand& operand, Type type) {
  if (!builder_.find(operand.name)) {
    if (const std::optional<Value> special = read_special_register(*this, operand.name)) {
      return resize(*special, type);
    }
  }
  const Symbol found = symbol(operand.name);
  if (found.kind == Symbol::kVariable) return constant(found.address + operand.value, type);
  if (found.kind != Symbol::kRegister) malformed("uses a label as a value");
  if (operand.value != 0) malformed("adds to a register outside an address");
  const Value value = resize(found.index, type);
  if (!operand.negated) return value;
  if (type != Type::kPred) malformed("negates what is no predicate");
  const Value opposite = temporary(type);
  emit(logic_routine(Logic::kXor, type), {opposite}, {value, constant(kAllLanes, type)}, kFree);
  return opposite;
}

Value Decoder::resize(Value value, Type type) {
  const Storage storage = builder_.value(value).storage;
  if (storage == storage_of(type)) return value;
  if (storage == Storage::kPredicate || type == Type::kPred) {
    malformed("mixes up a predicate and a number");
  }
  const Value resized = temporary(type);
  emit(resize_routine(storage == Storage::kWide ? Type::kU64 : Type::kU32), {resized}, {value},
       kFree);
  return resized;
}

Value Decoder::write(const Operand& operand, Type type) {
  if (operand.kind == Operand::kVector && operand.elements.size() == 1) {
    return write(operand.elements[0], type);
  }
  if (operand.kind != Operand::kName) malformed("needs a register for its result");
  if (operand.name == "_") return temporary(type);
  const Symbol found = symbol(operand.name);
  if (found.kind != Symbol::kRegister) malformed("needs a register for its result");
  const Storage storage = builder_.value(found.index).storage;
  if (storage == storage_of(type)) return found.index;
  if (storage != Storage::kWide || type == Type::kPred) {
    malformed("cannot put its result in " + std::string(operand.name));
  }
  widenings_.push_back({found.index, temporary(type), type});
  return widenings_.back().source;
}

Decoder::Address Decoder::address(size_t index, Space space) {
  const Operand& place = operand(index);
  if (place.kind != Operand::kAddress) malformed("needs an address in brackets");
  const Type type = space == Space::kShared || space == Space::kLocal ? Type::kU32 : Type::kU64;
  Address result{.offset = static_cast<int64_t>(place.value)};
  if (place.name.empty()) {
    result.base = constant(0, type);
  } else if (const Symbol found = symbol(place.name); found.kind == Symbol::kVariable) {
    result.variable = found;
    result.base =
        constant(found.address + (space == Space::kGeneric ? window_of(found.space) : 0), type);
  } else {
    result.base = read(Operand{.name = place.name}, type);
  }
  return result;
}

uint64_t Decoder::immediate(size_t index) const {
  if (operand(index).kind != Operand::kInteger) malformed("needs an integer constant");
  return operand(index).value;
}

Operation& Decoder::emit(Routine routine, std::vector<Value> results, std::vector<Value> sources,
                         Cost cost, Mode mode) {
  require(routine.portable != nullptr);
  return builder_.node().operations.emplace_back(
      Operation{.handler = builder_.portable() ? routine.portable : routine.fast,
                .results = std::move(results),
                .sources = std::move(sources),
                .cost = cost,
                .mode = mode,
                .guard = guard_,
                .predicate = predicate_,
                .line = line()});
}

Operation& Decoder::emit_plain(Routine routine, Type result, std::initializer_list<Type> sources,
                               Cost cost, Mode mode) {
  require(modifiers_.empty());
  expect_operands(sources.size() + 1, sources.size() + 1);
  std::vector<Value> values;
  for (const Type type : sources) values.push_back(read(values.size() + 1, type));
  return emit(routine, {write(0, result)}, std::move(values), cost, mode);
}

void Decoder::meet(Meeting meeting, Value members) {
  builder_.fall_through(Exit::kJump, line());
  builder_.node().meeting = meeting;
  builder_.node().members = members;
}

std::string Decoder::spelling() const {
  std::string text(opcode());
  for (const std::string_view modifier : statement_.modifiers) (text += '.') += modifier;
  return text;
}

void Decoder::unknown() const {
  throw Fault(FaultKind::kUnknownInstruction,
              "unknown instruction " + spelling() + " at PTX line " + std::to_string(line()));
}

void Decoder::malformed(const std::string& what) const {
  ptx::throw_malformed(line(), spelling() + " " + what);
}

}  // namespace tctune::emulator
