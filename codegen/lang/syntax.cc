#include "codegen/lang/syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace tctune::lang::syntax {
namespace {

constexpr int kConditionalPrecedence = 0;
constexpr int kPrefixPrecedence = 6;

std::string real_spelling(double value) {
  std::string text = fmt::format("{}", static_cast<float>(value));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

class Printer {
 public:
  Printer(const Definition& definition, bool canonical)
      : definition_(definition), canonical_(canonical) {}

  std::string print() {
    text_ = "def " + (canonical_ ? "program" : definition_.name.text) + "(";
    print_declarations(definition_.inputs, 0);
    text_ += ") -> (";
    print_declarations(definition_.outputs, definition_.inputs.size());
    text_ += ") {\n";
    for (const Statement& statement : definition_.statements) print_statement(statement);
    return text_ + "}\n";
  }

 private:
  std::string tensor_name(size_t tensor) const {
    if (!canonical_) return definition_.tensors[tensor];
    const size_t inputs = definition_.inputs.size();
    const size_t listed = inputs + definition_.outputs.size();
    if (tensor < inputs) return fmt::format("in{}", tensor);
    if (tensor < listed) return fmt::format("out{}", tensor - inputs);
    return fmt::format("tmp{}", tensor - listed);
  }

  std::string index_name(size_t index) const {
    return canonical_ ? fmt::format("i{}", index) : statement_->indices[index].text;
  }

  std::string binding_name(size_t clause) const {
    return canonical_ ? fmt::format("v{}", clause) : statement_->clauses[clause].name.text;
  }

  void print_declarations(const std::vector<Declaration>& declarations, size_t first_tensor) {
    for (size_t position = 0; position < declarations.size(); ++position) {
      const Declaration& declaration = declarations[position];
      if (position > 0) text_ += ", ";
      if (declaration.type) {
        print_application(dtype_name(*declaration.type), declaration.dimensions);
        text_ += ' ';
      }
      text_ += tensor_name(first_tensor + position);
    }
  }

  void print_statement(const Statement& statement) {
    statement_ = &statement;
    text_ += "  " + tensor_name(statement.tensor);
    for (size_t index = 0; index < statement.left.size(); ++index) {
      text_ += (index == 0 ? "(" : ", ") + index_name(index);
    }
    if (!statement.left.empty()) text_ += ')';
    text_ += " " + assignment_spelling(statement.reduction, statement.resets) + " ";
    print_term(statement.value);
    for (size_t position = 0; position < statement.clauses.size(); ++position) {
      text_ += position == 0 ? " where " : ", ";
      print_clause(statement.clauses[position], position);
    }
    text_ += '\n';
  }

  void print_clause(const Clause& clause, size_t position) {
    switch (clause.kind) {
      case ClauseKind::kRange:
        text_ += index_name(clause.index) + " in ";
        print_term(clause.terms.front());
        text_ += ':';
        break;
      case ClauseKind::kBinding:
        text_ += binding_name(position) + " = ";
        break;
      case ClauseKind::kExists:
        text_ += "exists ";
        break;
    }
    print_term(clause.terms.back());
  }

  void print_application(std::string_view name, const std::vector<Term>& operands) {
    text_ += name;
    for (const Term& operand : operands) {
      text_ += &operand == &operands.front() ? "(" : ", ";
      print_term(operand);
    }
    if (!operands.empty()) text_ += ')';
  }

  // Adds parentheses if the term binds less tightly than `context`.
  void print_term(const Term& term, int context = kConditionalPrecedence) {
    switch (term.form) {
      case Form::kOperator:
        return print_operator(term, context);
      case Form::kCast:
        return print_application(dtype_name(term.type), term.operands);
      case Form::kRead:
        return print_application(tensor_name(term.symbol), term.operands);
      case Form::kApply:
      case Form::kCall:
        return print_application(term.name, term.operands);
      default:
        text_ += leaf_spelling(term);
    }
  }

  std::string leaf_spelling(const Term& term) const {
    switch (term.form) {
      case Form::kInteger:
        return std::to_string(static_cast<int64_t>(term.number));
      case Form::kReal:
        return real_spelling(term.number);
      case Form::kDimension:
        return fmt::format("{}.{}", tensor_name(term.symbol), static_cast<int>(term.number));
      case Form::kSize:
        return canonical_ ? fmt::format("S{}", term.symbol) : definition_.sizes[term.symbol];
      case Form::kIndex:
        return index_name(term.symbol);
      case Form::kBinding:
        return binding_name(term.symbol);
      default:  // an output's dimension that no input declares
        return canonical_ ? "Any" : term.name;
    }
  }

  void print_operator(const Term& term, int context) {
    const std::vector<Term>& operands = term.operands;
    if (term.name == "min" || term.name == "max") return print_application(term.name, operands);
    const int precedence = operands.size() == 1 ? kPrefixPrecedence : precedence_of(term.name);
    if (precedence < context) text_ += '(';
    if (operands.size() == 1) {
      text_ += term.name;
      print_term(operands[0], precedence);
    } else if (operands.size() == 2) {
      print_term(operands[0], precedence);
      text_ += " " + term.name + " ";
      print_term(operands[1], precedence + 1);
    } else {
      print_term(operands[0], precedence + 1);
      text_ += " ? ";
      print_term(operands[1]);
      text_ += " : ";
      print_term(operands[2]);
    }
    if (precedence < context) text_ += ')';
  }

  const Definition& definition_;
  bool canonical_;
  const Statement* statement_ = nullptr;
  std::string text_;
};

}  // namespace

int precedence_of(std::string_view spelling) {
  using Entry = std::pair<std::string_view, int>;
  static constexpr auto kInfix = std::to_array<Entry>({{"||", 1},
                                                       {"&&", 2},
                                                       {"<", 3},
                                                       {">", 3},
                                                       {"<=", 3},
                                                       {">=", 3},
                                                       {"==", 3},
                                                       {"!=", 3},
                                                       {"+", 4},
                                                       {"-", 4},
                                                       {"*", 5},
                                                       {"/", 5},
                                                       {"%", 5}});
  const auto* entry = std::ranges::find(kInfix, spelling, &Entry::first);
  return entry == kInfix.end() ? 0 : entry->second;
}

std::string_view infix_spelling(Operation operation) {
  static const std::map<Operation, std::string_view> kSpellings = {
      {Operation::kAdd, "+"},          {Operation::kSubtract, "-"},  {Operation::kMultiply, "*"},
      {Operation::kDivide, "/"},       {Operation::kRemainder, "%"}, {Operation::kLess, "<"},
      {Operation::kLessOrEqual, "<="}, {Operation::kEqual, "=="},    {Operation::kNotEqual, "!="},
      {Operation::kAnd, "&&"},         {Operation::kOr, "||"}};
  const auto entry = kSpellings.find(operation);
  return entry == kSpellings.end() ? "" : entry->second;
}

std::string_view callee_spelling(const Node& node) {
  if (node.operation == Operation::kCast) return dtype_name(node.type);
  if (node.operation == Operation::kMinimum) return "min";
  if (node.operation == Operation::kMaximum) return "max";
  return node.function;
}

std::string assignment_spelling(Reduction reduction, bool resets) {
  // In the order of Reduction.
  static constexpr std::array kSpellings = {"=", "+=", "*=", "min=", "max="};
  return std::string(kSpellings[static_cast<size_t>(reduction)]) + (resets ? "!" : "");
}

std::string to_source(const Definition& definition) { return Printer(definition, false).print(); }

std::string to_canonical_source(const Definition& definition) {
  return Printer(definition, true).print();
}

}  // namespace tctune::lang::syntax
