#include "codegen/onnx/statement_printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "codegen/lang/syntax.h"
#include "codegen/onnx/tensor.h"

namespace tctune::onnx {
namespace {

constexpr size_t kLineWidth = 100;
constexpr int kConditional = 0;
constexpr int kPrefix = 6;

std::string float_text(float value) {
  if (std::isnan(value)) return "(0.0 / 0.0)";
  if (std::isinf(value)) return value > 0 ? "(1.0 / 0.0)" : "(-1.0 / 0.0)";
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

bool fits_literal(int64_t value) {
  return value >= -std::numeric_limits<int32_t>::max() &&
         value <= std::numeric_limits<int32_t>::max();
}

// An int32 if that holds the value, and otherwise an int64.
std::string integer_text(int64_t value) {
  if (fits_literal(value)) return std::to_string(value);
  if (value == std::numeric_limits<int32_t>::min()) return "(-2147483647 - 1)";
  return fmt::format("(int64({}) * 65536 + {})", integer_text(value >> 16), value & 0xFFFF);
}

// Its value is right, and its type may be narrower.
std::string bare_literal(ScalarType type, Number number) {
  if (!is_float(type)) return integer_text(number.integer);
  const auto narrow = static_cast<float>(number.real);
  return narrow == number.real || std::isnan(narrow)
             ? float_text(narrow)
             : integer_text(static_cast<int64_t>(number.real));
}

std::string_view infix_spelling(Operation operation, bool is_swapped) {
  switch (operation) {
    case Operation::kAdd:
      return "+";
    case Operation::kSubtract:
      return "-";
    case Operation::kMultiply:
      return "*";
    case Operation::kDivide:
      return "/";
    case Operation::kRemainder:
      return "%";
    case Operation::kLess:
      return is_swapped ? ">" : "<";
    case Operation::kLessOrEqual:
      return is_swapped ? ">=" : "<=";
    case Operation::kEqual:
      return "==";
    case Operation::kNotEqual:
      return "!=";
    case Operation::kAnd:
      return "&&";
    default:
      return "||";
  }
}

std::string enclosed(const std::string& text, bool needs_parentheses) {
  return needs_parentheses ? "(" + text + ")" : text;
}

class StatementPrinter {
 public:
  StatementPrinter(const Storage& storage, const TensorNames& names)
      : storage_(storage), statement_(*storage.statement), names_(names) {}

  std::string print() {
    const Expressions axes = joined(statement_.axes, statement_.reduced);
    for (const Expression& axis : axes) local_names_[identify(axis)] = local_name(axis->name, "");
    count_uses(statement_.value);
    survey_reads(statement_.value);
    for (const Expression& axis : axes) {
      if (spanning_.contains(axis.get()) && !entangled_.contains(axis.get())) continue;
      clauses_.push_back(fmt::format("{} in 0:{}", text(axis), extent_of(axis)));
    }
    const bool reduces = !statement_.reduced.empty();
    const std::string left = application(names_.of.at(&storage_), statement_.axes);
    const std::string assignment = lang::syntax::assignment_spelling(
        reduces ? statement_.reduction : Reduction::kNone, reduces);
    std::string line = fmt::format("  {} {} {}", left, assignment, text(statement_.value));
    std::string clauses;
    for (const std::string& clause : clauses_) {
      clauses += clauses.empty() ? "where " : ", ";
      clauses += clause;
    }
    if (!clauses.empty()) line += line.size() + clauses.size() < kLineWidth ? " " : "\n    ";
    return line + clauses + "\n";
  }

 private:
  // The same number for expressions that are written alike.
  int identify(const Expression& value) {
    if (const auto known = identities_.find(value.get()); known != identities_.end()) {
      return known->second;
    }
    const void* subject = value->storage;
    if (value->operation == Operation::kIndex) subject = value.get();
    std::string key = fmt::format(
        "{} {} {} {} {} {}", static_cast<int>(value->operation), static_cast<int>(value->type),
        value->number.integer, std::bit_cast<uint64_t>(value->number.real), value->name, subject);
    for (const Expression& operand : value->operands) key += fmt::format(" {}", identify(operand));
    const int identity = keys_.try_emplace(key, static_cast<int>(keys_.size())).first->second;
    identities_[value.get()] = identity;
    return identity;
  }

  void count_uses(const Expression& value) {
    int& uses = uses_[identify(value)];
    ++uses;
    if (uses > 1) return;
    for (const Expression& operand : value->operands) count_uses(operand);
  }

  // Inference finds an index's range if it spans some dimension, and no other subscript has it.
  void survey_reads(const Expression& value, bool in_subscript = false) {
    if (value->operation == Operation::kIndex && in_subscript) entangled_.insert(value.get());
    for (size_t position = 0; position < value->operands.size(); ++position) {
      const Expression& operand = value->operands[position];
      if (value->storage == nullptr) {
        survey_reads(operand, in_subscript);
      } else if (operand->operation == Operation::kIndex &&
                 extent_of(operand) == value->storage->shape[position]) {
        spanning_.insert(operand.get());
      } else {
        survey_reads(operand, true);
      }
    }
  }

  // `name` if it is free, else one of the `others`, else `name` with a number.
  std::string local_name(const std::string& name, std::string_view others) {
    const auto take = [&](const std::string& candidate) {
      return !names_.all.contains(candidate) && taken_.insert(candidate).second;
    };
    if (take(name)) return name;
    for (const char letter : others) {
      if (take({letter})) return {letter};
    }
    // From 2, since j0, j1, y0 and y1 are builtins.
    for (int number = 2;; ++number) {
      if (take(name + std::to_string(number))) return name + std::to_string(number);
    }
  }

  std::string text(const Expression& value, int context = kConditional) {
    const int identity = identify(value);
    if (const auto known = local_names_.find(identity); known != local_names_.end()) {
      return known->second;
    }
    const bool is_short = std::ranges::all_of(value->operands, [](const Expression& operand) {
      return operand->operands.empty() && !operand->reads;
    });
    if (uses_[identity] < 2 || value->operands.empty() || (is_short && value->reads)) {
      return spelled(value, context);
    }
    const std::string definition = spelled(value, kConditional);
    const std::string name = value->is_index ? local_name("p", "qz") : local_name("u", "vw");
    clauses_.push_back(fmt::format("{} = {}", name, definition));
    return local_names_[identity] = name;
  }

  std::string application(std::string_view name, const Expressions& operands) {
    std::string result(name);
    for (const Expression& operand : operands) {
      result += &operand == &operands.front() ? "(" : ", ";
      result += text(operand);
    }
    return operands.empty() ? result : result + ")";
  }

  // TC promotes a literal beside an int64 or a double by itself.
  std::string beside(const Expression& value, const Expression& other, int context) {
    const bool is_widest = value->type == ScalarType::kInt64 || value->type == ScalarType::kFloat64;
    return is_widest && is_literal(value) && !is_literal(other)
               ? bare_literal(value->type, value->number)
               : text(value, context);
  }

  std::string infix(const Expression& value, int context) {
    const bool is_swapped =
        (value->operation == Operation::kLess || value->operation == Operation::kLessOrEqual) &&
        is_literal(value->operands[0]);
    const Expression& left = value->operands[is_swapped ? 1 : 0];
    const Expression& right = value->operands[is_swapped ? 0 : 1];
    const std::string_view spelling = infix_spelling(value->operation, is_swapped);
    const int precedence = lang::syntax::precedence_of(spelling);
    const bool compares = is_comparison(value->operation);
    const std::string first = beside(left, right, compares ? precedence + 1 : precedence);
    const std::string second =
        beside(right, left, value->operation == Operation::kAnd ? precedence : precedence + 1);
    return enclosed(fmt::format("{} {} {}", first, spelling, second), precedence < context);
  }

  std::string spelled(const Expression& value, int context) {
    const Expressions& operands = value->operands;
    switch (value->operation) {
      case Operation::kConstant:
        return literal_text(value->type, value->number);
      case Operation::kRead:
        return application(names_.of.at(value->storage), operands);
      case Operation::kCast:
        return application(type_spelling(value->type), operands);
      case Operation::kCall:
        return application(value->name, operands);
      case Operation::kMinimum:
        return application("min", operands);
      case Operation::kMaximum:
        return application("max", operands);
      case Operation::kNegate:
        return "-" + text(operands[0], kPrefix);
      case Operation::kNot:
        return "!" + text(operands[0], kPrefix);
      case Operation::kSelect: {
        const std::string condition = text(operands[0], kConditional + 1);
        const std::string yes = beside(operands[1], operands[2], kConditional + 1);
        const std::string no = beside(operands[2], operands[1], kConditional);
        return enclosed(fmt::format("{} ? {} : {}", condition, yes, no), context > kConditional);
      }
      default:
        return infix(value, context);
    }
  }

  const Storage& storage_;
  const Statement& statement_;
  const TensorNames& names_;
  std::map<const Term*, int> identities_;
  std::map<std::string, int> keys_;
  std::map<int, int> uses_;
  std::map<int, std::string> local_names_;  // of indices and bindings
  std::set<std::string> taken_;
  std::set<const Term*> spanning_;
  std::set<const Term*> entangled_;
  std::vector<std::string> clauses_;
};

}  // namespace

std::string_view type_spelling(ScalarType type) {
  if (type == ScalarType::kFloat16) return "half";
  if (type == ScalarType::kFloat32) return "float";
  return type == ScalarType::kFloat64 ? "double" : dtype_name(type);
}

std::string literal_text(ScalarType type, Number number) {
  std::string bare = bare_literal(type, number);
  if (type == ScalarType::kInt32 || type == ScalarType::kFloat32) return bare;
  return fmt::format("{}{}", type_spelling(type), enclosed(bare, !bare.starts_with('(')));
}

std::string print_statement(const Storage& storage, const TensorNames& names) {
  return StatementPrinter(storage, names).print();
}

}  // namespace tctune::onnx
