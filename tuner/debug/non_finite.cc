#include "tuner/debug/non_finite.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

namespace tctune::debug {
namespace {

using lang::Node;
using lang::Operation;
using lang::Reduction;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Fold {
  Operation operation;
  Value start;
};

Fold fold_of(Reduction reduction) {
  if (reduction == Reduction::kSum) return {Operation::kAdd, {.real = 0}};
  if (reduction == Reduction::kProduct) return {Operation::kMultiply, {.real = 1}};
  if (reduction == Reduction::kMinimum)
    return {Operation::kMinimum, {.real = kInfinity, .origin = Origin::kConstant}};
  return {Operation::kMaximum, {.real = -kInfinity, .origin = Origin::kConstant}};
}

// Only these can make a NaN or an infinity between their operands.
std::string_view infix_of(Operation operation) {
  if (operation == Operation::kAdd) return " + ";
  if (operation == Operation::kSubtract) return " - ";
  return operation == Operation::kMultiply ? " * " : " / ";
}

std::string spell_step(const Node& node, const std::vector<std::string>& operands,
                       const std::string& result) {
  if (node.operation == Operation::kCast) {
    return fmt::format("{} is too large for {}", operands[0], dtype_name(node.type));
  }
  if (node.operation == Operation::kCall) {
    return fmt::format("{}({}) gives {}", node.function, fmt::join(operands, ", "), result);
  }
  return fmt::format("{} gives {}", fmt::join(operands, infix_of(node.operation)), result);
}

}  // namespace

NonFiniteValues::NonFiniteValues(const Listing& listing, const lang::Statement& statement,
                                 const Contents& contents, const std::stop_token& stop)
    : listing_(listing),
      statement_(statement),
      written_(NamedTensor::of(listing, contents, statement.tensor)),
      evaluator_(listing.program(), statement, contents, stop),
      reduction_axes_(statement.axes.size() - written_.shape.size()) {
  std::iota(reduction_axes_.begin(), reduction_axes_.end(), std::ssize(written_.shape));
}

std::optional<v1::Finding> NonFiniteValues::find(std::vector<v1::Finding>& notes) {
  std::map<v1::FindingKind, Tally> made;
  std::map<v1::FindingKind, Tally> meant;
  for (int64_t offset = 0, count = written_.real_count(); offset < count; ++offset) {
    const double stored = written_.at(offset);
    if (std::isfinite(stored)) continue;
    const Origin origin = account_for(offset).origin;
    if (origin == Origin::kMade) made[kind_of(stored)].add(offset);
    if (origin == Origin::kConstant) meant[kind_of(stored)].add(offset);
  }
  const v1::SourceStatement& source = listing_.statement_of(statement_.tensor);
  for (const auto& [kind, tally] : meant) {
    notes.push_back(make_finding(kind, v1::FINDING_CAUSE_CONSTANT, written_, tally,
                                 "this statement puts, on purpose,"));
    attach(notes.back(), source);
  }
  if (made.empty()) return std::nullopt;
  const auto& [kind, tally] =
      *std::ranges::min_element(made, {}, [](const auto& entry) { return entry.second.first; });
  v1::Finding finding =
      make_finding(kind, v1::FINDING_CAUSE_STATEMENT, written_, tally, "this statement makes");
  attach(finding, source, explain(tally.first));
  return finding;
}

Value NonFiniteValues::account_for(int64_t offset) {
  const double stored = written_.at(offset);
  evaluator_.move_to(offset);
  Value value = reduce(stored);
  if (std::isfinite(value.real) || (std::isnan(stored) && !std::isnan(value.real))) {
    value.origin = Origin::kMade;
  }
  return value;
}

// It stops at the first step that accounts for what was stored.
Value NonFiniteValues::reduce(double stored) {
  if (statement_.reduction == Reduction::kNone) {
    evaluator_.advance({});  // only to notice a stop
    return evaluator_.evaluate(*statement_.value);
  }
  const auto [operation, start] = fold_of(statement_.reduction);
  const bool selects = std::isinf(start.real);
  Value result = start;
  bool has_nan = false;
  do {
    const Value term = evaluator_.evaluate(*statement_.value);
    has_nan = has_nan || std::isnan(term.real);
    result = combine(operation, written_.type, result, term);
    // A min or a max can still move on from the infinity that it starts at.
    const bool is_settled = kind_of(result.real) == kind_of(stored) &&
                            (!selects || (result.real == stored && stored != start.real));
    if (is_settled) break;
  } while (evaluator_.advance(reduction_axes_));
  // They pass over NaNs, which so turn into an infinity that nobody wrote.
  if (selects && has_nan && result.real == start.real) result.origin = Origin::kMade;
  return result;
}

std::vector<std::string> NonFiniteValues::explain(int64_t offset) {
  const Value value = account_for(offset);
  const ScalarType type = written_.type;
  if (std::isfinite(value.real) || (std::isnan(written_.at(offset)) && !std::isnan(value.real))) {
    return {fmt::format("the host gets {} here, so it turns on rounding or on the order of a sum",
                        spell(type, value)),
            reduction_axes_.empty() ? spell_reads(listing_, evaluator_, *statement_.value) : ""};
  }
  std::vector<std::string> steps;
  const Node* last_step = statement_.value.get();
  if (!reduction_axes_.empty()) seek_spoiling_step(offset, steps);
  list_steps(*statement_.value, steps, last_step);
  return {fmt::to_string(fmt::join(steps, ", then ")),
          reduction_axes_.empty() ? "" : spell_point(statement_, evaluator_.point()),
          spell_reads(listing_, evaluator_, *last_step)};
}

// Goes to the first step of a reduction whose term or whose total was made not finite.
void NonFiniteValues::seek_spoiling_step(int64_t offset, std::vector<std::string>& steps) {
  auto [operation, total] = fold_of(statement_.reduction);
  const ScalarType type = written_.type;
  evaluator_.move_to(offset);
  do {
    const Value term = evaluator_.evaluate(*statement_.value);
    const Value next = combine(operation, type, total, term);
    if (std::isnan(term.real) && term.origin != Origin::kMade && next.real == written_.at(offset)) {
      steps.push_back(
          fmt::format("the reduction passes over NaN, and stays at {}", spell(type, next)));
      return;
    }
    if (next.origin == Origin::kMade) {
      if (term.origin == Origin::kMade) return;
      steps.push_back(fmt::format("the reduction's step {}{}{} gives {}", spell(type, total),
                                  infix_of(operation), spell(type, term), spell(type, next)));
      return;
    }
    total = next;
  } while (evaluator_.advance(reduction_axes_));
}

// The operations that made the node's value what it is, innermost first.
void NonFiniteValues::list_steps(const Node& node, std::vector<std::string>& steps,
                                 const Node*& last_step) {
  const Value value = evaluator_.evaluate(node);
  if (value.origin != Origin::kMade) return;
  if (node.operation == Operation::kSelect) {
    return list_steps(evaluator_.chosen(node), steps, last_step);
  }
  std::vector<std::string> operands;
  const Node* cause = nullptr;
  bool passes_on = false;
  for (const lang::Expression& operand : node.operands) {
    const Value given = evaluator_.evaluate(*operand);
    operands.push_back(spell(operand->type, given));
    if (given.origin != Origin::kMade || passes_on) continue;
    passes_on = std::isnan(given.real) || !std::isnan(value.real);
    if (passes_on || cause == nullptr) cause = operand.get();
  }
  if (cause != nullptr) list_steps(*cause, steps, last_step);
  if (passes_on) return;
  steps.push_back(spell_step(node, operands, spell(node.type, value)));
  last_step = &node;
}

}  // namespace tctune::debug
