#include "codegen/lang/gradient/domain.h"

#include <algorithm>

#include "codegen/lang/gradient/polynomial.h"

namespace tctune::lang::gradient {
namespace {

// Each minimum or maximum doubles the cases of a proof.
constexpr int kMostProofSteps = 200;

bool varies(const Formula& formula) { return formula->has_index || formula->has_read; }

bool compares_signed(const Formula& formula) {
  return std::ranges::all_of(
      formula->operands, [](const Formula& operand) { return is_signed_integer(operand->type); });
}

bool is_extremum(const Formula& formula) {
  return (formula.is("min") || formula.is("max")) && compares_signed(formula);
}

int64_t floor_quotient(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

// Proves that a polynomial of sizes is never negative, by bounding one atom at a time.
class SizeProof {
 public:
  bool holds(const Polynomial& value) {
    if (const auto constant = value.constant()) return *constant >= 0;
    if (++steps_ > kMostProofSteps) return false;
    const Formulas atoms = value.atoms();
    const Formula atom = *std::ranges::max_element(
        atoms, {}, [](const Formula& candidate) { return candidate->terms; });
    if (atom->kind == Kind::kSize) return holds_from_one_up(value, atoms);
    const auto [factor, rest] = value.divide(Polynomial(atom));
    const bool rises = holds(factor);
    if (!rises && !holds(-factor)) return false;
    if (is_extremum(atom)) {
      const bool first = holds(factor * Polynomial(atom[0]) + rest);
      const bool needs_both = atom.is("min") == rises;
      return first == needs_both ? holds(factor * Polynomial(atom[1]) + rest) : first;
    }
    if (!is_exact(atom) || (!atom.is("/") && !atom.is("%"))) return false;
    const Polynomial divisor(atom[1]);
    const Polynomial most = divisor - Polynomial(1);  // that a remainder can be
    if (!holds(most)) return false;
    if (atom.is("%")) return holds(rises ? rest : factor * most + rest);
    // An integer is at least 0 if its multiple is above -divisor.
    const Polynomial multiple = rises ? Polynomial(atom[0]) - most : Polynomial(atom[0]);
    return holds(factor * multiple + rest * divisor + most);
  }

 private:
  static bool holds_from_one_up(const Polynomial& value, const Formulas& sizes) {
    std::map<Formula, Formula> shifted;
    for (const Formula& name : sizes) shifted.emplace(name, name + 1);
    return Polynomial(replace(value.formula(), shifted)).has_no_negative_term();
  }

  int steps_ = 0;
};

void add_choices(const Formula& formula, const std::string& extremum, Formulas& choices) {
  if (!formula.is(extremum) || !is_exact(formula)) return choices.push_back(formula);
  for (const Formula& operand : formula->operands) add_choices(operand, extremum, choices);
}

Formula simplify_logic(const Formula& formula) {
  if (formula.is("?")) {
    if (formula[0] == truth(true)) return cast(formula->type, formula[1]);
    if (formula[0] == truth(false)) return cast(formula->type, formula[2]);
    const bool is_plain_guard = formula[2] == 0 && is_float(formula->type);
    return is_plain_guard ? guarded(formula[0], formula[1]) : formula;
  }
  for (const bool value : {false, true}) {
    if (formula.is("!") && formula[0] == truth(value)) return truth(!value);
    if (!formula.is(value ? "||" : "&&")) continue;
    if (formula[0] == truth(value) || formula[1] == truth(!value)) return formula[0];
    if (formula[1] == truth(value) || formula[0] == truth(!value)) return formula[1];
  }
  const bool adds_zero = formula.is("+") && (is_zero(formula[0]) || is_zero(formula[1]));
  return adds_zero && is_float(formula->type) ? formula[0] + formula[1] : formula;
}

}  // namespace

Formulas indices_of(const Ranges& ranges) {
  Formulas indices(ranges.size());
  std::ranges::transform(ranges, indices.begin(), &Range::index);
  return indices;
}

Ranges joined(Ranges first, const Ranges& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool Domain::proves_at_most(const Formula& low, const Formula& high) const {
  try {
    const std::optional<Formula> least = lowest(high - low);
    if (!least) return false;
    const Polynomial slack(*least);
    if (SizeProof().holds(slack)) return true;
    return !slack.constant() && std::ranges::any_of(ranges_, [&](const Range& range) {
      const Polynomial spare(range.end - range.begin - 1);  // never negative
      return !spare.constant() && SizeProof().holds(slack - spare);
    });
  } catch (const TooLarge&) {
    return false;
  }
}

bool Domain::proves_equal(const Formula& left, const Formula& right) const {
  return left == right || (proves_at_most(left, right) && proves_at_most(right, left));
}

bool Domain::proves_inside(const Formula& value, const Formula& end) const {
  const std::optional<Formula> low = lowest(value);
  const std::optional<Formula> high = highest(value);
  return low && high && proves_at_most(0, *low) && proves_at_most(*high + 1, end);
}

std::optional<Formula> Domain::bound(const Formula& value, bool upper) const {
  Polynomial rest(value);
  Polynomial settled;
  for (const Formula& atom : rest.atoms()) {
    if (!varies(atom)) continue;
    const auto [factor, others] = rest.divide(Polynomial(atom));
    if (varies(factor.formula())) return std::nullopt;
    const bool rises = proves_at_most(0, factor.formula());
    if (!rises && !proves_at_most(factor.formula(), 0)) return std::nullopt;
    const std::optional<Formula> extreme = bound_of_atom(atom, upper == rises);
    if (!extreme) return std::nullopt;
    settled = settled + factor * Polynomial(*extreme);
    rest = others;
  }
  return (settled + rest).formula();
}

std::optional<Formula> Domain::bound_of_atom(const Formula& atom, bool upper) const {
  if (atom->kind == Kind::kIndex) {
    const auto range = std::ranges::find(ranges_, atom, &Range::index);
    if (range == ranges_.end()) return std::nullopt;
    return upper ? range->end - 1 : range->begin;
  }
  if (is_extremum(atom)) {
    const std::optional<Formula> first = bound(atom[0], upper);
    const std::optional<Formula> second = bound(atom[1], upper);
    if (first && second) return operation(atom->name, {*first, *second});
    if (atom.is("min") != upper) return std::nullopt;
    return first ? first : second;
  }
  const bool divides = (atom.is("/") || atom.is("%")) && !is_float(atom->type);
  if (!divides || !compares_signed(atom) || varies(atom[1]) || !proves_at_most(1, atom[1])) {
    return std::nullopt;
  }
  if (atom.is("%")) return upper ? atom[1] - 1 : 0;
  const std::optional<Formula> dividend = bound(atom[0], upper);
  return dividend ? std::optional(*dividend / atom[1]) : std::nullopt;
}

Formula Domain::simplify(const Formula& formula) const {
  return rewrite(formula, [&](const Formula& part) {
    if (part->kind != Kind::kOperator) return part;
    if (is_exact(part)) return simplify_integer(part);
    const bool compares_integers = part->type == ScalarType::kBool && part->operands.size() == 2 &&
                                   !part->has_read && part[0]->type == ScalarType::kInt32 &&
                                   part[1]->type == ScalarType::kInt32;
    return compares_integers ? simplify_comparison(part) : simplify_logic(part);
  });
}

Formula Domain::simplify_integer(const Formula& formula) const {
  if (formula.is("/") || formula.is("%")) return simplify_division(formula);
  return is_extremum(formula) ? simplify_extremum(formula) : Polynomial(formula).formula();
}

Formula Domain::simplify_division(const Formula& formula) const {
  const Formula& divisor = formula[1];
  if (divisor->has_index || !proves_at_most(1, divisor)) return formula;
  const Polynomial dividend(formula[0]);
  const auto [quotient, rest] = dividend.divide(Polynomial(divisor));
  const std::optional<int64_t> number = divisor.integer();
  const std::optional<int64_t> constant = rest.constant();
  const int64_t guess = number && constant ? floor_quotient(*constant, *number) : 0;
  for (const int64_t more : {guess, guess - 1, guess + 1}) {
    const Formula remainder = (rest - Polynomial(divisor * more)).formula();
    if (!proves_inside(remainder, divisor)) continue;
    return formula.is("%") ? remainder : (quotient + Polynomial(more)).formula();
  }
  if (formula.is("%") || !number || formula->has_index) return formula;
  // (x / a + c) / b is (x + a * c) / (a * b), which keeps the shapes of deep networks short.
  for (const Formula& atom : dividend.atoms()) {
    const auto [factor, others] = dividend.divide(Polynomial(atom));
    if (!atom.is("/") || !is_exact(atom) || factor.constant() != 1) continue;
    const int64_t inner = atom[1].integer().value_or(0);
    if (inner <= 0 || inner > INT16_MAX / *number) continue;
    return (Polynomial(atom[0]) + others * Polynomial(inner)).formula() / (inner * *number);
  }
  return formula;
}

Formula Domain::simplify_extremum(const Formula& formula) const {
  // An extent must have one spelling in every statement, whatever that knows of the sizes.
  const Domain known(formula->has_index ? ranges_ : Ranges());
  Formulas kept;  // the first operand is simple already
  add_choices(formula[0], formula->name, kept);
  Formulas choices;
  add_choices(formula[1], formula->name, choices);
  const auto beats = [&](const Formula& winner, const Formula& loser) {
    if (winner->kind == Kind::kSize && loser->kind == Kind::kSize) return winner == loser;
    return formula.is("min") ? known.proves_at_most(winner, loser)
                             : known.proves_at_most(loser, winner);
  };
  for (const Formula& choice : choices) {
    if (std::ranges::any_of(kept, [&](const Formula& other) { return beats(other, choice); })) {
      continue;
    }
    std::erase_if(kept, [&](const Formula& other) { return beats(choice, other); });
    kept.push_back(choice);
  }
  std::sort(kept.begin(), kept.end());
  Formula result = kept[0];
  for (size_t next = 1; next < kept.size(); ++next) {
    result = operation(formula->name, {result, kept[next]});
  }
  return result;
}

Formula Domain::simplify_comparison(const Formula& formula) const {
  const bool reversed = formula->name[0] == '>';
  const Formula& low = formula[reversed ? 1 : 0];
  const Formula& high = formula[reversed ? 0 : 1];
  if (formula.is("==") || formula.is("!=")) {
    if (proves_equal(low, high)) return truth(formula.is("=="));
    const bool differ = proves_at_most(low + 1, high) || proves_at_most(high + 1, low);
    return differ ? truth(formula.is("!=")) : formula;
  }
  const int gap = formula->name.size() == 1 ? 1 : 0;
  if (proves_at_most(low + gap, high)) return truth(true);
  return proves_at_most(high + (1 - gap), low) ? truth(false) : formula;
}

}  // namespace tctune::lang::gradient
