#include "codegen/lang/guards.h"

#include <algorithm>
#include <array>

namespace tctune::lang {
namespace {

constexpr Interval kNothing = {1, 0};

bool is_same(const Node& left, const Node& right) {
  if (&left == &right) return true;
  return left.operation == right.operation && left.type == right.type &&
         left.integer == right.integer && left.real == right.real &&
         left.function == right.function && facts_of(left).terms == facts_of(right).terms &&
         std::ranges::equal(
             left.operands, right.operands,
             [](const Expression& a, const Expression& b) { return is_same(*a, *b); });
}

}  // namespace

Premises::Premises(const std::vector<Guard>& guards, const Node& subscript)
    : subscript_(subscript),
      indices_(facts_of(subscript).indices),
      cost_(facts_of(subscript).terms) {
  for (const Guard& guard : guards) add(*guard.condition, guard.holds);
}

void Premises::add(const Node& condition, bool holds) {
  const Operation operation = condition.operation;
  ++cost_;
  if (operation == Operation::kNot) return add(*condition.operands[0], !holds);
  if (operation == (holds ? Operation::kAnd : Operation::kOr)) {
    for (const Expression& operand : condition.operands) add(*operand, holds);
    return;
  }
  const Facts& facts = facts_of(condition);
  if (facts.indices != 0 && (facts.indices & facts_of(subscript_).indices) == 0) return;
  cost_ += int64_t{facts.terms} * facts_of(subscript_).terms;
  if (!facts.reads) {
    tests_.push_back({&condition, holds});
    indices_ |= facts.indices;
  }
  const bool is_strict = operation == Operation::kLess;
  if (!is_strict && operation != Operation::kLessOrEqual) return;
  const Node* left = condition.operands[0].get();
  const Node* right = condition.operands[1].get();
  if (is_float(left->type)) return;
  orders_.push_back({holds ? left : right, holds ? right : left, is_strict == holds ? 1 : 0});
}

Interval Premises::values_in(const Box& box) const {
  const bool is_evaluated = std::ranges::all_of(tests_, [&](const Guard& test) {
    return interval_of(*test.condition, box).contains(test.holds ? 1 : 0);
  });
  return is_evaluated ? narrowed(subscript_, box) : kNothing;
}

// A part that a guard compares lies on the right side of what it is compared with.
Interval Premises::narrowed(const Node& node, const Box& box) const {
  std::array<Interval, 4> operands;  // no builtin takes more
  const size_t count = node.operands.size();
  for (size_t position = 0; position < count; ++position) {
    operands[position] = narrowed(*node.operands[position], box);
    if (operands[position].empty()) return kNothing;
  }
  Interval values = interval_from_operands(node, std::span(operands).first(count), box);
  // Under a guard, overflow is no error.
  if (!range_of(node.type).contains(values)) values = range_of(node.type);
  for (const auto& [low, high, gap] : orders_) {
    if (is_same(node, *low))
      values.high = std::min(values.high, interval_of(*high, box).high - gap);
    if (is_same(node, *high)) values.low = std::max(values.low, interval_of(*low, box).low + gap);
  }
  return values;
}

}  // namespace tctune::lang
