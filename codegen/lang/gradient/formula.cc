#include "codegen/lang/gradient/formula.h"

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

#include "codegen/lang/builder.h"
#include "codegen/lang/gradient/work_limit.h"
#include "codegen/lang/limits.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang::gradient {
namespace {

constexpr int64_t kStepsToBuild = 10;  // a comparison is one

bool gives_bool(const std::string& operation) {
  const int precedence = syntax::precedence_of(operation);
  return operation == "!" || (precedence > 0 && precedence < syntax::precedence_of("+"));
}

// Whether a sign can be moved across an operation on these without changing what it means.
bool is_signed(const Formula& formula) {
  return is_float(formula->type) || formula->type == ScalarType::kInt32;
}

// The formula whose negation this is.
std::optional<Formula> without_sign(const Formula& formula) {
  if (formula.is("negate") && is_signed(formula)) return formula[0];
  if (formula->kind == Kind::kInteger && formula->integer < 0) return Formula(-formula->integer);
  return std::nullopt;
}

// Whether `kept` alone has the type that it has together with `dropped`.
bool absorbs(const Formula& kept, const Formula& dropped) {
  return promote(kept->type, dropped->type) == kept->type;
}

Formula doubled(const Formula& formula) {
  const bool scales = (formula.is("*") || formula.is("/")) && is_float(formula[0]->type);
  return scales ? operation(formula->name, {doubled(formula[0]), formula[1]}) : 2 * formula;
}

void add_conjuncts(const Formula& condition, Formulas& conjuncts) {
  if (condition.is("&&")) {
    for (const Formula& operand : condition->operands) add_conjuncts(operand, conjuncts);
  } else if (std::ranges::count(conjuncts, condition) == 0) {
    conjuncts.push_back(condition);
  }
}

using Memo = std::map<Formula, Formula>;

template <typename Function>
Formula map_operands(const Formula& formula, const Function& function) {
  Formulas operands = formula->operands;
  for (Formula& operand : operands) operand = function(operand);
  return with_operands(formula, std::move(operands));
}

}  // namespace

Formula::Formula(int64_t integer) : Formula(FormulaNode{.integer = integer}) {}

Formula::Formula(FormulaNode node) {
  spend_work(kStepsToBuild);
  node.hash = node.integer ^ std::bit_cast<uint64_t>(node.real);
  for (const char letter : node.name) node.hash = node.hash * 131 + letter;
  node.depth = node.terms = 1;
  node.has_index = node.kind == Kind::kIndex;
  node.has_read = node.kind == Kind::kRead;
  for (const Formula& operand : node.operands) {
    node.hash = std::rotl(node.hash, 23) * 1'000'003 + operand->hash;
    node.depth = std::max(node.depth, operand->depth + 1);
    node.terms += operand->terms;
    node.has_index = node.has_index || operand->has_index;
    node.has_read = node.has_read || operand->has_read;
  }
  if (node.depth > kMaxDepth || node.terms > kMaxExpressionTerms) throw TooLarge();
  node_ = std::make_shared<const FormulaNode>(std::move(node));
}

const Formula& Formula::operator[](size_t operand) const { return node_->operands[operand]; }

bool Formula::is(std::string_view operation) const {
  return node_->kind >= Kind::kOperator && node_->name == operation;
}

std::optional<int64_t> Formula::integer() const {
  return node_->kind == Kind::kInteger ? std::optional(node_->integer) : std::nullopt;
}

// Indices come before sizes, and each kind goes by name, which is the order of a sum's terms.
std::strong_ordering Formula::operator<=>(const Formula& other) const {
  spend_work(1);
  if (node_ == other.node_) return std::strong_ordering::equal;
  const auto key = [](const FormulaNode& node) {
    return std::tuple(!node.has_index, node.kind, std::string_view(node.name), node.integer,
                      std::bit_cast<uint64_t>(node.real), node.type, node.hash);
  };
  const std::strong_ordering order = key(*node_) <=> key(*other.node_);
  return std::is_neq(order) ? order : node_->operands <=> other->operands;
}

bool Formula::operator==(const Formula& other) const { return std::is_eq(*this <=> other); }

Formula real(double value) {
  return Formula({.kind = Kind::kReal, .type = ScalarType::kFloat32, .real = value});
}

Formula size(std::string name) { return Formula({.kind = Kind::kSize, .name = std::move(name)}); }

Formula index(std::string name, int64_t serial) {
  return Formula({.kind = Kind::kIndex, .integer = serial, .name = std::move(name)});
}

Formula read(int tensor, ScalarType type, Formulas subscripts, int offset) {
  return Formula({.kind = Kind::kRead,
                  .type = type,
                  .integer = tensor,
                  .operands = std::move(subscripts),
                  .offset = offset});
}

Formula operation(std::string name, Formulas operands) {
  const ScalarType type = gives_bool(name)
                              ? ScalarType::kBool
                              : promote(operands[name == "?" ? 1 : 0]->type, operands.back()->type);
  return Formula({.kind = Kind::kOperator,
                  .type = type,
                  .name = std::move(name),
                  .operands = std::move(operands)});
}

Formula call(std::string name, Formulas operands, int offset) {
  const bool wide = std::ranges::any_of(
      operands, [](const Formula& operand) { return operand->type == ScalarType::kFloat64; });
  return Formula({.kind = Kind::kCall,
                  .type = wide ? ScalarType::kFloat64 : ScalarType::kFloat32,
                  .name = std::move(name),
                  .operands = std::move(operands),
                  .offset = offset});
}

Formula with_operands(const Formula& formula, Formulas operands) {
  if (operands.empty()) return formula;
  FormulaNode node = *formula.operator->();
  node.operands = std::move(operands);
  return Formula(std::move(node));
}

Formula labelled(const Formula& formula, std::string label) {
  if (label.empty() || formula->operands.empty()) return formula;
  FormulaNode node = *formula.operator->();
  node.label = std::move(label);
  return Formula(std::move(node));
}

Formula cast(ScalarType type, const Formula& operand) {
  if (operand->type == type) return operand;
  return Formula({.kind = Kind::kCast, .type = type, .operands = {operand}});
}

Formula operator-(const Formula& operand) {
  if (const auto number = operand.integer()) return -*number;
  return without_sign(operand).value_or(operation("negate", {operand}));
}

Formula operator+(const Formula& left, const Formula& right) {
  if (is_zero(right) && absorbs(left, right)) return left;
  if (is_zero(left) && absorbs(right, left)) return right;
  const std::optional<Formula> subtracted = without_sign(right);
  if (left == right && is_float(left->type)) {
    return subtracted ? -doubled(*subtracted) : doubled(left);
  }
  if (subtracted) return operation("-", {left, *subtracted});
  if (const auto first = without_sign(left)) return operation("-", {right, *first});
  return operation("+", {left, right});
}

Formula operator-(const Formula& left, const Formula& right) {
  if (is_zero(right) && absorbs(left, right)) return left;
  return operation("-", {left, right});
}

Formula operator*(const Formula& left, const Formula& right) {
  if (is_signed(left) && is_signed(right)) {
    if (const auto plain = without_sign(left)) return -(*plain * right);
    if (const auto plain = without_sign(right)) return -(left * *plain);
  }
  const auto is_one = [](const Formula& factor) { return factor == 1 || factor == real(1); };
  if (is_one(right) && absorbs(left, right)) return left;
  if (is_one(left) && absorbs(right, left)) return right;
  return operation("*", {left, right});
}

Formula operator/(const Formula& left, const Formula& right) {
  if (const auto plain = without_sign(left); plain && is_float(left->type)) {
    return -(*plain / right);
  }
  return right == 1 && absorbs(left, right) ? left : operation("/", {left, right});
}

Formula guarded(const Formula& condition, const Formula& value) {
  if (condition == truth(true) || is_zero(value)) return value;
  if (condition == truth(false)) return cast(value->type, 0);
  // Only ?: keeps a read from being evaluated, so a condition with one stays inside.
  const bool merges = is_guarded(value) && !value[0]->has_read;
  Formulas conjuncts;
  add_conjuncts(condition, conjuncts);
  if (merges) add_conjuncts(value[0], conjuncts);
  Formula all = conjuncts[0];
  for (size_t next = 1; next < conjuncts.size(); ++next) {
    all = operation("&&", {all, conjuncts[next]});
  }
  return operation("?", {all, merges ? cast(value->type, value[1]) : value, 0});
}

Formula truth(bool value) { return cast(ScalarType::kBool, value ? 1 : 0); }

bool is_zero(const Formula& formula) {
  if (formula->kind == Kind::kCast) return is_zero(formula[0]);
  return formula->kind == Kind::kReal ? formula->real == 0 : formula.integer() == 0;
}

bool is_guarded(const Formula& formula) { return formula.is("?") && is_zero(formula[2]); }

bool is_exact(const Formula& formula) {
  return formula->type == ScalarType::kInt32 && !formula->has_read &&
         std::ranges::all_of(formula->operands, [](const Formula& operand) {
           return operand->type == ScalarType::kInt32;
         });
}

bool mentions(const Formula& formula, const Formula& part) {
  if (formula->terms <= part->terms) return formula == part;
  return std::ranges::any_of(formula->operands,
                             [&](const Formula& operand) { return mentions(operand, part); });
}

void visit(const Formula& formula, const std::function<void(const Formula&)>& visitor) {
  std::set<Formula> seen;
  const std::function<void(const Formula&)> walk = [&](const Formula& part) {
    if (!seen.insert(part).second) return;
    for (const Formula& operand : part->operands) walk(operand);
    visitor(part);
  };
  walk(formula);
}

Formula rewrite(const Formula& formula, const std::function<Formula(const Formula&)>& rule) {
  Memo memo;
  visit(formula, [&](const Formula& part) {
    const Formula rebuilt =
        map_operands(part, [&](const Formula& operand) { return memo.at(operand); });
    memo.emplace(part, labelled(rule(rebuilt), part->label));
  });
  return memo.at(formula);
}

Formula replace(const Formula& formula,
                const std::function<std::optional<Formula>(const Formula&)>& rule) {
  Memo memo;
  const std::function<Formula(const Formula&)> walk = [&](const Formula& part) {
    if (const auto known = memo.find(part); known != memo.end()) return known->second;
    const std::optional<Formula> replacement = rule(part);
    return memo.emplace(part, replacement ? *replacement : map_operands(part, walk)).first->second;
  };
  return walk(formula);
}

Formula replace(const Formula& formula, const std::map<Formula, Formula>& replacements) {
  return replace(formula, [&](const Formula& part) {
    const auto found = replacements.find(part);
    return found == replacements.end() ? std::nullopt : std::optional(found->second);
  });
}

}  // namespace tctune::lang::gradient
