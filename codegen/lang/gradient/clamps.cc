#include "codegen/lang/gradient/clamps.h"

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/lang/gradient/inference.h"
#include "codegen/lang/gradient/polynomial.h"

namespace tctune::lang::gradient {
namespace {

bool is_index_arithmetic(const Formula& formula) {
  return formula->type == ScalarType::kInt32 && !formula->has_read;
}

// What is known of the indices in one branch.
class Branch {
 public:
  explicit Branch(Ranges ranges) : ranges_(std::move(ranges)) {}

  void assume(const Formula& condition, bool holds) {
    if (condition.is("!")) return assume(condition[0], !holds);
    if (condition.is(holds ? "&&" : "||")) {
      for (const Formula& operand : condition->operands) assume(operand, holds);
      return;
    }
    if (condition->kind != Kind::kOperator || condition->operands.size() != 2) return;
    const Formula left = without_widening(condition[0]);
    const Formula right = without_widening(condition[1]);
    if (!is_index_arithmetic(left) || !is_index_arithmetic(right)) return;
    if (condition.is(holds ? "==" : "!=")) {
      add_slack(left - right);
      add_slack(right - left);
    } else if (condition.is(holds ? "!=" : "==")) {
      if (proves_at_most(left, right)) add_slack(right - left - 1);
      if (proves_at_most(right, left)) add_slack(left - right - 1);
    } else {
      const bool rises = (condition->name[0] == '<') == holds;
      const bool is_strict = (condition->name.size() == 1) == holds;
      add_slack((rises ? right - left : left - right) - (is_strict ? 1 : 0));
    }
  }

  bool proves_at_most(const Formula& low, const Formula& high) const {
    const Domain domain(ranges_);
    const auto is_enough = [&](const Formula& slack) {
      return domain.proves_at_most(low + slack, high);
    };
    if (is_enough(0) || std::ranges::any_of(slacks_, is_enough)) return true;
    const auto divides = [&](const Formula& formula) {
      return formula.is("/") && is_exact(formula) && domain.proves_at_most(1, formula[1]);
    };
    if (divides(high)) return proves_at_most(low * high[1], high[0]);
    return divides(low) && proves_at_most(low[0], (high + 1) * low[1] - 1);
  }

 private:
  // A slack is never negative, which shortens the range of an index that is alone in it.
  void add_slack(const Formula& slack) {
    slacks_.push_back(slack);
    for (Range& range : ranges_) {
      const auto [factor, others] = Polynomial(slack).divide(Polynomial(range.index));
      const int64_t scale = factor.constant().value_or(0);
      const Formula rest = others.formula();
      if (scale == 0 || rest->has_index) continue;
      Formula& end = scale > 0 ? range.begin : range.end;
      end = Domain().simplify(scale > 0 ? operation("max", {end, (scale - 1 - rest) / scale})
                                        : operation("min", {end, rest / -scale + 1}));
    }
  }

  Ranges ranges_;
  Formulas slacks_;
};

class Clamper {
 public:
  explicit Clamper(const Flow& flow) : flow_(flow) {}

  // A read outside all branches is in bounds, or the program is refused.
  void note_unguarded(const Formula& formula) {
    if (!formula->has_read || !seen_.insert(formula).second) return;
    if (formula.is("?")) return note_unguarded(formula[0]);
    for (size_t position = 0; position < formula->operands.size(); ++position) {
      if (formula->kind == Kind::kRead)
        inside_.emplace(formula[position], end_of(formula, position));
      note_unguarded(formula[position]);
    }
  }

  // No gradient passes through an integer or a bool, so those stay as they are.
  Formula clamp(const Formula& formula, const Branch& branch) const {
    if (!formula->has_read || !is_float(formula->type)) return formula;
    Formulas operands = formula->operands;
    for (size_t position = 0; position < operands.size(); ++position) {
      Formula& operand = operands[position];
      if (formula->kind == Kind::kRead) {
        operand = clamp_subscript(operand, end_of(formula, position), branch);
      } else if (formula.is("?") && position > 0 && operand->has_read) {
        Branch chosen = branch;
        chosen.assume(formula[0], position == 1);
        operand = clamp(operand, chosen);
      } else {
        operand = clamp(operand, branch);
      }
    }
    return operands == formula->operands ? formula : with_operands(formula, std::move(operands));
  }

 private:
  const Formula& end_of(const Formula& read, size_t position) const {
    return flow_.tensors[read->integer].shape[position];
  }

  Formula clamp_subscript(const Formula& subscript, const Formula& end,
                          const Branch& branch) const {
    if (inside_.contains({subscript, end})) return subscript;
    const Formula plain = without_widening(subscript);
    if (!is_index_arithmetic(plain)) return subscript;  // invert() clamps every lookup
    const Formula last = Domain().simplify(end - 1);
    Formula clamped = plain;
    if (!branch.proves_at_most(plain, last)) clamped = operation("min", {clamped, last});
    if (!branch.proves_at_most(0, plain)) clamped = operation("max", {clamped, 0});
    return clamped == plain ? subscript : clamped;
  }

  const Flow& flow_;
  std::set<Formula> seen_;
  std::set<std::pair<Formula, Formula>> inside_;  // a subscript, and the end that it stays below
};

}  // namespace

Formula with_clamps(const Flow& flow, const Step& step) {
  Clamper clamper(flow);
  clamper.note_unguarded(step.value);
  return clamper.clamp(step.value, Branch(joined(step.left, step.reduced)));
}

}  // namespace tctune::lang::gradient
