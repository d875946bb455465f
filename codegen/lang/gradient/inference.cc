#include "codegen/lang/gradient/inference.h"

#include <algorithm>

#include "codegen/lang/gradient/polynomial.h"

namespace tctune::lang::gradient {
namespace {

// Both ends count, and an absent one is open.
struct Limits {
  std::optional<Formula> low;
  std::optional<Formula> high;
};

// As in solver.cc.
bool is_solvable(const Formula& subscript, const Formula& unknown) {
  if (subscript == unknown || !mentions(subscript, unknown)) return true;
  if (subscript->type != ScalarType::kInt32 && subscript->type != ScalarType::kInt64) return false;
  if (subscript->kind == Kind::kCast) {
    return subscript->type == ScalarType::kInt64 && is_solvable(subscript[0], unknown);
  }
  const bool is_allowed = subscript.is("*") ? !subscript[0]->has_index || !subscript[1]->has_index
                          : subscript.is("/")
                              ? !subscript[1]->has_index
                              : subscript.is("negate") || subscript.is("+") || subscript.is("-") ||
                                    subscript.is("min") || subscript.is("max");
  return is_allowed && std::ranges::all_of(subscript->operands, [&](const Formula& operand) {
           return is_solvable(operand, unknown);
         });
}

// Whether Domain's bounds are reached in every part, and can stand in a range.
bool has_tight_bounds(const Formula& subscript, Formulas& seen) {
  if (subscript->kind == Kind::kIndex) {
    seen.push_back(subscript);
    return std::ranges::count(seen, subscript) == 1;
  }
  if (is_float(subscript->type) || (subscript.is("%") && subscript->has_index)) return false;
  return std::ranges::all_of(
      subscript->operands, [&](const Formula& operand) { return has_tight_bounds(operand, seen); });
}

// Finds the values of one index that keep subscripts within limits, whatever the solved ones are.
class IndexSolver {
 public:
  IndexSolver(const Ranges& solved, Formula unknown)
      : domain_(solved), unknown_(std::move(unknown)) {}

  void require(const Formula& subscript, const Limits& limits) {
    const Formula plain = Domain().simplify(without_widening(subscript));
    Formulas seen;
    if (!has_tight_bounds(plain, seen)) give_up();
    solve(plain, limits);
  }

  std::optional<Range> range() const {
    if (!found_.low || !found_.high) return std::nullopt;
    return Range{unknown_, *found_.low, *found_.high};
  }

 private:
  [[noreturn]] void give_up() const { throw NeedsSizes(unknown_->name); }

  Formula known(const std::optional<Formula>& formula) const {
    if (!formula) give_up();
    return *formula;
  }

  void solve(const Formula& value, Limits limits) {
    const Polynomial sum(value);
    const Formulas atoms = sum.atoms();
    const auto atom = std::ranges::find_if(
        atoms, [&](const Formula& candidate) { return mentions(candidate, unknown_); });
    if (atom == atoms.end()) return;
    const auto [factor, rest] = sum.divide(Polynomial(*atom));
    Formula scale = factor.formula();
    if (limits.low) limits.low = *limits.low - known(domain_.lowest(rest.formula()));
    if (limits.high) limits.high = *limits.high - known(domain_.highest(rest.formula()));
    if (!domain_.proves_at_most(1, scale)) {
      if (!domain_.proves_at_most(scale, -1)) give_up();
      scale = (-factor).formula();
      std::swap(limits.low, limits.high);
      if (limits.low) limits.low = -*limits.low;
      if (limits.high) limits.high = -*limits.high;
    }
    if (limits.low) limits.low = (*limits.low + scale - 1) / scale;
    if (limits.high) limits.high = *limits.high / scale;
    solve_atom(*atom, std::move(limits));
  }

  void solve_atom(const Formula& atom, Limits limits) {
    if (atom == unknown_) {
      if (limits.low) narrow(found_.low, "max", *limits.low);
      if (limits.high) narrow(found_.high, "min", *limits.high + 1);
      return;
    }
    if (!is_exact(atom)) give_up();
    if (atom.is("/")) {
      if (!domain_.proves_at_most(1, atom[1])) give_up();
      if (limits.low) limits.low = *limits.low * atom[1];
      if (limits.high) limits.high = (*limits.high + 1) * atom[1] - 1;
      return solve(atom[0], std::move(limits));
    }
    // A minimum meets its upper limit for any index if its other operand does, and so on.
    const size_t moving = mentions(atom[0], unknown_) ? 0 : 1;
    const Formula& other = atom[1 - moving];
    if (other->has_index) give_up();
    std::optional<Formula>& limit = atom.is("min") ? limits.high : limits.low;
    if (limit) {
      const Formula margin = atom.is("min") ? *limit - other : other - *limit;
      if (domain_.proves_at_most(0, margin)) {
        limit.reset();
      } else if (!domain_.proves_at_most(margin, -1)) {
        give_up();
      }
    }
    solve(atom[moving], std::move(limits));
  }

  // Only facts that hold at all sizes are used, so that one extent has one spelling everywhere.
  static void narrow(std::optional<Formula>& end, const char* extremum, const Formula& limit) {
    end = Domain().simplify(end ? operation(extremum, {*end, limit}) : limit);
  }

  Domain domain_;
  Formula unknown_;
  Limits found_;  // here `high` is the end of the range
};

}  // namespace

Ranges infer_ranges(const Flow& flow, const Formulas& bounding, Ranges solved, Formulas open,
                    const Formulas& left) {
  std::set<std::pair<Formula, Formula>> conditions;  // a subscript and its dimension
  for (const Formula& formula : bounding) {
    visit(formula, [&](const Formula& part) {
      if (part->kind != Kind::kRead) return;
      for (size_t position = 0; position < part->operands.size(); ++position) {
        if (part[position]->has_read) continue;
        conditions.emplace(part[position], flow.tensors[part->integer].shape[position]);
      }
    });
  }
  while (true) {
    Ranges round;
    for (const Formula& unknown : open) {
      IndexSolver solver(solved, unknown);
      if (std::ranges::count(left, unknown) > 0) solver.require(unknown, {.low = 0});
      for (const auto& [formula, dimension] : conditions) {
        // Clang 14, which builds the fuzzers, cannot capture a structured binding.
        const Formula& subscript = formula;
        const bool is_only_unknown = std::ranges::all_of(open, [&](const Formula& other) {
          return mentions(subscript, other) == (other == unknown);
        });
        if (is_only_unknown && is_solvable(subscript, unknown)) {
          solver.require(subscript, {0, dimension - 1});
        }
      }
      if (const std::optional<Range> range = solver.range()) round.push_back(*range);
    }
    if (round.empty()) return solved;
    for (const Range& range : round) std::erase(open, range.index);
    solved = joined(std::move(solved), round);
  }
}

Formula without_widening(const Formula& subscript) {
  if (subscript->has_read) return subscript;
  bool has_other_types = false;
  visit(subscript, [&](const Formula& part) {
    has_other_types =
        has_other_types || (part->type != ScalarType::kInt32 && part->type != ScalarType::kInt64 &&
                            part->type != ScalarType::kBool);
  });
  if (has_other_types) return subscript;
  return rewrite(subscript, [](const Formula& part) {
    if (part->kind == Kind::kOperator) return operation(part->name, part->operands);
    return part->type == ScalarType::kInt64 ? cast(ScalarType::kInt32, part[0]) : part;
  });
}

}  // namespace tctune::lang::gradient
