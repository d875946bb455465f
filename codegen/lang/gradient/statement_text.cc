#include "codegen/lang/gradient/statement_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "codegen/lang/syntax.h"

namespace tctune::lang::gradient {
namespace {

constexpr size_t kLineLength = 100;
constexpr size_t kValueIndent = 6;
constexpr size_t kClauseIndent = 10;
constexpr std::array kBreaks = {" ? ", " && ", " || ", " + ", " - ", " * "};
constexpr int kPrefixPrecedence = 6;
// A repeated part with fewer terms reads better where it is, unless it has a name of its own.
constexpr int kLeastBoundTerms = 5;
// A part gets a binding at this depth, which is well within the parser's limit on nesting.
constexpr int kBoundDepth = 64;

class Speller {
 public:
  explicit Speller(const Names& names) : names_(names) {}

  void name(const Formula& part, std::string name) { locals_.emplace(part, std::move(name)); }

  // Adds parentheses if the formula binds less tightly than `context`.
  std::string spell(const Formula& formula, int context = 0) const {
    for (const auto* known : {&locals_, &names_.sizes}) {
      if (const auto found = known->find(formula); found != known->end()) return found->second;
    }
    switch (formula->kind) {
      case Kind::kInteger:
        return std::to_string(formula->integer);
      case Kind::kReal: {
        const std::string text = fmt::format("{}", static_cast<float>(formula->real));
        return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
      }
      case Kind::kRead:
        return apply(names_.tensors[formula->integer], formula->operands);
      case Kind::kCast:
        return apply(type_spelling(formula->type), formula->operands);
      case Kind::kOperator:
        return spell_operator(formula, context);
      default:
        return apply(formula->name, formula->operands);
    }
  }

  std::string apply(const std::string& name, const Formulas& operands) const {
    if (operands.empty()) return name;
    std::vector<std::string> spelled;
    spelled.reserve(operands.size());
    for (const Formula& operand : operands) spelled.push_back(spell(operand));
    return fmt::format("{}({})", name, fmt::join(spelled, ", "));
  }

 private:
  std::string spell_operator(const Formula& formula, int context) const {
    if (formula.is("min") || formula.is("max")) return apply(formula->name, formula->operands);
    int precedence = syntax::precedence_of(formula->name);
    std::string text;
    if (formula.is("negate") && is_float_product(formula[0])) {
      precedence = syntax::precedence_of("*");  // -(a * b) is exactly (-a) * b
      text = "-" + spell(formula[0]);
    } else if (formula->operands.size() == 1) {
      precedence = kPrefixPrecedence;
      text = (formula.is("!") ? "!" : "-") + spell(formula[0], precedence + 1);
    } else if (formula.is("?")) {
      text = fmt::format("{} ? {} : {}", spell(formula[0], 1), spell(formula[1], 1),
                         spell(formula[2]));
    } else {
      text = fmt::format("{} {} {}", spell(formula[0], precedence), formula->name,
                         spell(formula[1], precedence + 1));
    }
    return precedence < context ? "(" + text + ")" : text;
  }

  static bool is_float_product(const Formula& formula) {
    if (!formula.is("*") && !formula.is("/")) return false;
    const Formula& first = formula[0];
    if (first.is("*") || first.is("/")) return is_float_product(first);
    return is_float(first->type) || (first.integer() && is_float(formula->type));
  }

  const Names& names_;
  std::map<Formula, std::string> locals_;
};

// The parts that get bindings, each after those that it uses.
Formulas parts_to_bind(const Formula& value) {
  std::map<Formula, int> uses;
  visit(value, [&](const Formula& part) {
    for (const Formula& operand : part->operands) ++uses[operand];
  });
  Formulas bound;
  std::map<Formula, int> depths;  // below the nearest bindings
  visit(value, [&](const Formula& part) {
    int depth = 1;
    for (const Formula& operand : part->operands) depth = std::max(depth, depths[operand] + 1);
    const bool computes = part->kind >= Kind::kOperator && (part->has_index || part->has_read);
    const bool is_long = part->terms >= kLeastBoundTerms || !part->label.empty();
    if ((computes && is_long && uses[part] > 1) || depth == kBoundDepth) {
      bound.push_back(part);
      depth = 0;
    }
    depths[part] = depth;
  });
  return bound;
}

bool is_linear(const Formula& subscript) {
  if (!subscript->has_index || subscript->kind == Kind::kIndex) return true;
  return (subscript.is("+") || subscript.is("-") || subscript.is("*")) &&
         std::ranges::all_of(subscript->operands, is_linear);
}

// Whether inference is sure to find an index's range, and to have no warning about it.
class Inferable {
 public:
  Inferable(const Flow& flow, const Step& step, const Range& range) : flow_(flow), range_(range) {
    if (step.accumulates) note_reads(flow.element(step.tensor, step.left), false);
    note_reads(step.value, false);
  }

  // A read that no guard covers is in bounds over the whole range, so it cannot narrow it.
  bool holds() const {
    return range_.begin == 0 && is_bounded_ && is_linear_ && !(has_other_reads_ && is_guarded_);
  }

 private:
  void note_reads(const Formula& formula, bool is_in_branch) {
    if (!formula->has_read) return;
    for (size_t position = 0; position < formula->operands.size(); ++position) {
      const Formula& operand = formula[position];
      if (formula->kind == Kind::kRead && !operand->has_read && mentions(operand, range_.index)) {
        const Formula& dimension = flow_.tensors[formula->integer].shape[position];
        const bool fits = operand == range_.index && dimension == range_.end;
        (fits ? is_bounded_ : has_other_reads_) = true;
        is_guarded_ = is_guarded_ || is_in_branch;
        is_linear_ = is_linear_ && is_linear(operand);
      }
      note_reads(operand, is_in_branch || (formula.is("?") && position > 0));
    }
  }

  const Flow& flow_;
  const Range& range_;
  bool is_bounded_ = false;
  bool has_other_reads_ = false;
  bool is_guarded_ = false;
  bool is_linear_ = true;  // solving any other subscript can pass the limit on work
};

// A long value is broken before operators that are outside all parentheses.
void append_value(std::string& text, const Formula& formula, const std::string& value) {
  // A product stays whole if there is another place to break.
  const bool is_product = !formula.is("+") && !formula.is("-") && !formula.is("?");
  const std::span breaks(kBreaks.data(), kBreaks.size() - (is_product ? 0 : 1));
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at <= value.size(); ++at) {
    const std::string_view rest = std::string_view(value).substr(at);
    if (rest.starts_with('(')) ++depth;
    if (rest.starts_with(')')) --depth;
    const auto is_next = [&](std::string_view spelling) { return rest.starts_with(spelling); };
    if (!rest.empty() && (depth > 0 || std::ranges::none_of(breaks, is_next))) continue;
    append_wrapped(text, value.substr(start, at - start), kValueIndent);
    start = at + 1;
  }
}

}  // namespace

std::string statement_text(const Flow& flow, const Step& step, const Names& names) {
  Namespace locals(&names.taken);
  Speller speller(names);
  const Ranges ranges = joined(step.left, step.reduced);
  // The user's own indices keep their names before any that were made up.
  for (const bool is_own : {true, false}) {
    for (const Range& range : ranges) {
      if ((range.index->integer == 0) != is_own) continue;
      speller.name(range.index, locals.claim(range.index->name));
    }
  }
  std::vector<std::string> clauses;
  for (const Range& range : ranges) {
    if (Inferable(flow, step, range).holds()) continue;
    clauses.push_back(fmt::format("{} in {}:{}", speller.spell(range.index),
                                  speller.spell(range.begin, 1), speller.spell(range.end)));
  }
  for (const Formula& part : parts_to_bind(step.value)) {
    std::string name = locals.claim(part->label.empty() ? "v" : part->label);
    clauses.push_back(fmt::format("{} = {}", name, speller.spell(part)));
    speller.name(part, std::move(name));
  }
  const bool resets = step.reduction != Reduction::kNone && !step.accumulates;
  std::string text =
      fmt::format("  {} {}", speller.apply(names.tensors[step.tensor], indices_of(step.left)),
                  syntax::assignment_spelling(step.reduction, resets));
  append_value(text, step.value, speller.spell(step.value));
  if (clauses.empty()) return text + "\n";
  const std::string all = fmt::format(" where {}\n", fmt::join(clauses, ", "));
  if (text.size() + all.size() <= kLineLength) return text + all;
  text += "\n    where " + clauses[0];
  for (size_t next = 1; next < clauses.size(); ++next) {
    text += ',';
    append_wrapped(text, clauses[next], kClauseIndent);
  }
  return text + "\n";
}

std::string extent_text(const Formula& extent, const Names& names) {
  return Speller(names).spell(extent);
}

void append_wrapped(std::string& text, const std::string& piece, size_t indent) {
  const size_t column = text.size() - (text.rfind('\n') + 1);
  if (column + piece.size() + 1 < kLineLength) {
    text += ' ';
  } else {
    text += '\n';
    text.append(indent, ' ');
  }
  text += piece;
}

}  // namespace tctune::lang::gradient
