#include "codegen/lang/gradient/inversion.h"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "codegen/lang/gradient/inference.h"
#include "codegen/lang/gradient/polynomial.h"

namespace tctune::lang::gradient {
namespace {

// Edge padding takes three cases for each dimension.
constexpr int kMostSplits = 6;
// An index of a stated extent up to this is taken for a window's, and so for a short one.
constexpr int64_t kWindowExtent = 16;

struct Equation {
  Formula left;
  Formula right;

  Polynomial difference() const { return Polynomial(left) - Polynomial(right); }
};

// An index that is summed over, unless an equation settles it.
struct Unknown {
  enum class Origin : uint8_t { kQuotient, kRemainder, kReduction, kLeft };

  Range range;
  Origin origin = Origin::kLeft;
};

// The least part that passes the test.
std::optional<Formula> find_part(const Formula& formula,
                                 const std::function<bool(const Formula&)>& test) {
  std::optional<Formula> found;
  visit(formula, [&](const Formula& part) {
    if (!found && test(part)) found = part;
  });
  return found;
}

// Whether the subscript may leave its dimension, to be clamped, in a program that is not at fault.
bool is_lookup(const Formula& subscript) {
  return find_part(subscript,
                   [](const Formula& part) {
                     return part->kind == Kind::kRead ||
                            (part->type != ScalarType::kInt32 && part->type != ScalarType::kBool);
                   }) ||
         subscript->type != ScalarType::kInt32;
}

Formula clamped(const Formula& subscript, const Formula& end, const Domain& domain) {
  if (domain.proves_inside(subscript, end)) return subscript;
  const Formula last = domain.simplify(end - 1);
  // Beside an int32, these two would become signed and could wrap.
  if (subscript->type == ScalarType::kUInt32 || subscript->type == ScalarType::kUInt64) {
    return operation("min", {subscript, cast(subscript->type, last)});
  }
  return operation("max", {operation("min", {subscript, last}), 0});
}

Formula opposite(const Formula& condition) {
  static const std::map<std::string, std::string> kOpposites = {
      {"<", ">="}, {"<=", ">"}, {">", "<="}, {">=", "<"}};
  const auto found = kOpposites.find(condition->name);
  return found == kOpposites.end() ? operation("!", {condition})
                                   : operation(found->second, condition->operands);
}

// The read that this is, but for casts.
std::optional<Formula> plain_read(const Formula& formula) {
  if (formula->kind == Kind::kCast) return plain_read(formula[0]);
  return formula->kind == Kind::kRead ? std::optional(formula) : std::nullopt;
}

// The sum of `value` over all values of the unknowns at which the equations and the guards hold.
// Every change keeps that sum, and the aim is to have few unknowns and no equations.
class Summation {
 public:
  Summation(const Flow& flow, const Step& step, Ranges left, std::vector<Equation> equations,
            Formula value)
      : flow_(&flow),
        left_(std::move(left)),
        equations_(std::move(equations)),
        value_(std::move(value)) {
    for (const Range& range : step.left) unknowns_.push_back({range, Unknown::Origin::kLeft});
    for (const Range& range : step.reduced) {
      unknowns_.push_back({range, Unknown::Origin::kReduction});
    }
    facts_ = joined(step.left, step.reduced);
  }

  // Takes each branch of a subscript's min, max and ?: in turn.
  void solve_by_cases(int splits, std::vector<Contribution>& contributions) {
    substitute({});
    if (std::ranges::count(guards_, truth(false)) > 0) return;
    const std::optional<Formula> choice = find_in_equations([](const Formula& part) {
      return part->has_index && (part.is("min") || part.is("max") || part.is("?"));
    });
    if (!choice || splits == kMostSplits) return solve(contributions);
    const Formula& part = *choice;
    const bool selects = part.is("?");
    const Formula test =
        selects ? part[0] : operation(part.is("min") ? "<=" : ">=", part->operands);
    for (const size_t branch : {0, 1}) {
      Summation chosen = *this;
      chosen.substitute({{part, part[selects ? branch + 1 : branch]}});
      chosen.assume(branch == 0 ? test : opposite(test));
      chosen.solve_by_cases(splits + 1, contributions);
    }
  }

 private:
  Domain domain() const {
    Ranges ranges = left_;
    for (const Unknown& unknown : unknowns_) ranges.push_back(unknown.range);
    // An index that is gone still says that its range is not empty. The first range counts.
    return Domain(joined(std::move(ranges), facts_));
  }

  std::optional<Formula> find_in_equations(const std::function<bool(const Formula&)>& test) const {
    for (const Equation& equation : equations_) {
      if (std::optional<Formula> found = find_part(equation.left, test)) return found;
    }
    return std::nullopt;
  }

  void substitute(const std::map<Formula, Formula>& replacements) {
    const Domain known = domain();
    const auto update = [&](Formula& formula) {
      formula = known.simplify(replace(formula, replacements));
    };
    for (Equation& equation : equations_) {
      // Simplifying a reshape's subscripts one by one would hide that they divide the same thing.
      equation.left = replace(equation.left, replacements);
      if (has_named_divisions_) update(equation.left);
      update(equation.right);
    }
    for (Formula& guard : guards_) update(guard);
    update(value_);
  }

  // Adds a guard, and shortens the range of an unknown that is alone in it.
  void assume(const Formula& guard) {
    guards_.push_back(guard);
    if (guard->name[0] != '<' && guard->name[0] != '>') return;
    const Formula gap = guard->name[0] == '<' ? guard[1] - guard[0] : guard[0] - guard[1];
    const Polynomial slack(gap - (guard->name.size() == 1 ? 1 : 0));  // is not negative
    for (Unknown& unknown : unknowns_) {
      Range& range = unknown.range;
      const auto [factor, others] = slack.divide(Polynomial(range.index));
      const int64_t scale = factor.constant().value_or(0);
      const Formula rest = others.formula();
      if (scale == 0 || rest->has_index) continue;
      // The range must not be empty at any size, so the guard stays.
      const auto between = [](const Formula& low, const Formula& value, const Formula& high) {
        return Domain().simplify(operation("min", {operation("max", {value, low}), high}));
      };
      if (scale > 0) {
        range.begin = between(range.begin, (scale - 1 - rest) / scale, range.end - 1);
      } else {
        range.end = between(range.begin + 1, rest / -scale + 1, range.end);
      }
    }
  }

  void solve(std::vector<Contribution>& contributions) {
    while (name_a_division()) {
    }
    has_named_divisions_ = true;
    substitute({});
    for (const Unknown& unknown : std::vector(unknowns_)) {
      const Range& range = unknown.range;
      if (domain().proves_equal(range.begin + 1, range.end)) settle(range.index, range.begin);
    }
    bool searches = false;
    while (!equations_.empty()) {
      const auto next = std::ranges::min_element(
          equations_, {}, [&](const Equation& equation) { return unknowns_in(equation); });
      const Equation equation = std::move(*next);
      equations_.erase(next);
      if (split_digits(equation) || eliminate(equation)) continue;
      searches = searches || unknowns_in(equation) > 0;
      guards_.push_back(operation("==", {equation.left, equation.right}));
    }
    substitute({});
    if (is_zero(value_) || std::ranges::count(guards_, truth(false)) > 0) return;
    contributions.push_back({finish(), searches});
  }

  size_t unknowns_in(const Equation& equation) const {
    const Formula difference = equation.difference().formula();
    return std::ranges::count_if(unknowns_, [&](const Unknown& unknown) {
      return mentions(difference, unknown.range.index);
    });
  }

  // Writes x as d * q + r, for the innermost x / d or x % d. Reshapes are made of these.
  bool name_a_division() {
    const Domain known = domain();
    const auto divides = [&](const Formula& part) {
      return (part.is("/") || part.is("%")) && part[0]->has_index && !part[1]->has_index &&
             known.proves_at_most(1, part[1]) && known.lowest(part[0]) && known.highest(part[0]);
    };
    const std::optional<Formula> first = find_in_equations(divides);
    if (!first) return false;
    const Formula dividend = (*first)[0];
    Formulas siblings;
    find_in_equations([&](const Formula& part) {
      if (divides(part) && part[0] == dividend) siblings.push_back(part);
      return false;
    });
    const auto ratio = [](const Formula& multiple, const Formula& of) -> std::optional<Formula> {
      if (multiple == of) return Formula(1);
      const auto [quotient, rest] = Polynomial(multiple).divide(Polynomial(of));
      return rest.constant() == 0 ? std::optional(quotient.formula()) : std::nullopt;
    };
    Formula divisor = (*first)[1];
    for (const Formula& sibling : siblings) {
      if (ratio(divisor, sibling[1])) divisor = sibling[1];
    }
    const Formula quotient = index("q", --serial_);
    const Formula remainder = index("r", --serial_);
    unknowns_.push_back({{quotient, known.simplify(known.lowest(dividend).value_or(0) / divisor),
                          known.simplify(known.highest(dividend).value_or(0) / divisor + 1)},
                         Unknown::Origin::kQuotient});
    unknowns_.push_back({{remainder, 0, divisor}, Unknown::Origin::kRemainder});
    std::map<Formula, Formula> digits;
    for (const Formula& sibling : siblings) {
      const std::optional<Formula> times = ratio(sibling[1], divisor);
      if (!times) continue;
      if (times == 1) digits.emplace(sibling, sibling.is("/") ? quotient : remainder);
      digits.emplace(sibling, sibling.is("/")
                                  ? quotient / *times
                                  : operation("%", {quotient, *times}) * divisor + remainder);
    }
    substitute(digits);
    equations_.push_back({dividend, quotient * divisor + remainder});
    return true;
  }

  // The equation as scale * index + rest = 0, with a scale of at least 1.
  struct Isolated {
    Formula scale;
    Polynomial rest;
  };

  std::optional<Isolated> isolate(const Equation& equation, const Formula& unknown) const {
    const auto [factor, rest] = equation.difference().divide(Polynomial(unknown));
    const Formula scale = factor.formula();
    if (scale == 0 || scale->has_index || mentions(rest.formula(), unknown)) return std::nullopt;
    if (domain().proves_at_most(1, scale)) return Isolated{scale, rest};
    if (domain().proves_at_most(scale, -1)) return Isolated{(-factor).formula(), -rest};
    return std::nullopt;
  }

  // If the other unknowns span less than one step of an index, a division gives that index and
  // leaves them the remainder. That inverts a flattening, and windows that do not overlap.
  bool split_digits(const Equation& equation) {
    const Domain known = domain();
    for (const Unknown& unknown : unknowns_) {
      const std::optional<Isolated> isolated = isolate(equation, unknown.range.index);
      if (!isolated || isolated->scale == 1) continue;
      const Polynomial lower = isolated->rest.terms_with([&](const Formula& atom) {
        return std::ranges::any_of(
            unknowns_, [&](const Unknown& other) { return mentions(atom, other.range.index); });
      });
      const std::optional<Formula> least = known.lowest(lower.formula());
      if (lower.constant() || !least) continue;
      const Formula digit = (lower - Polynomial(*least)).formula();
      if (!known.proves_inside(digit, isolated->scale)) continue;
      const Formula total = (lower - isolated->rest - Polynomial(*least)).formula();
      equations_.push_back({digit, operation("%", {total, isolated->scale})});
      settle(unknown.range.index, total / isolated->scale);
      return true;
    }
    return false;
  }

  // Solves for the unknown with the most values, as far as that can be told without sizes.
  bool eliminate(const Equation& equation) {
    using Merit = std::tuple<bool, int64_t, bool>;
    std::optional<std::tuple<Merit, Formula, Isolated>> best;
    for (const Unknown& unknown : unknowns_) {
      const std::optional<Isolated> isolated = isolate(equation, unknown.range.index);
      if (!isolated) continue;
      const bool is_own = unknown.origin >= Unknown::Origin::kReduction;
      const int64_t guess =
          unknown.origin == Unknown::Origin::kLeft ? INT32_MAX : kWindowExtent + 1;
      const int64_t extent =
          Polynomial(unknown.range.end - unknown.range.begin).constant().value_or(guess);
      // A short output is still solved for, since a sum over taps suits the tiled schedule.
      const bool is_left = unknown.origin == Unknown::Origin::kLeft;
      const Merit merit = {is_own, !is_own ? 0 : std::max(extent, is_left ? kWindowExtent : 0),
                           isolated->scale == 1};
      if (!best || merit > std::get<0>(*best)) best.emplace(merit, unknown.range.index, *isolated);
    }
    if (!best) return false;
    const auto& [merit, unknown, isolated] = *best;
    const Formula multiple = (-isolated.rest).formula();
    guards_.push_back(operation("==", {operation("%", {multiple, isolated.scale}), 0}));
    settle(unknown, multiple / isolated.scale);
    return true;
  }

  void settle(const Formula& unknown, const Formula& value) {
    const auto found = std::ranges::find(unknowns_, unknown,
                                         [](const Unknown& other) { return other.range.index; });
    const Range range = found->range;
    // A quotient is in its range whenever what was divided is.
    if (found->origin != Unknown::Origin::kQuotient) {
      guards_.push_back(operation(">=", {range.index, range.begin}));
      guards_.push_back(operation("<", {range.index, range.end}));
    }
    unknowns_.erase(found);
    substitute({{range.index, labelled(value, range.index->name)}});
  }

  Formula under_guards(Formula value) const {
    for (size_t count = guards_.size(); count > 0; --count) {
      value = guarded(guards_[count - 1], value);
    }
    return value;
  }

  // Tensor cores need a product of two factors, so a transposed convolution pads only the first.
  bool guards_one_factor() const {
    if (unknowns_.empty() || !value_.is("*")) return false;
    const std::optional<Formula> weight = plain_read(value_[1]);
    if (!plain_read(value_[0]) || !weight) return false;
    const Formulas& shape = flow_->tensors[(*weight)->integer].shape;
    for (size_t position = 0; position < shape.size(); ++position) {
      const Formula& subscript = (*weight)[position];
      if (subscript->has_read || !domain().proves_inside(subscript, shape[position])) return false;
    }
    return std::ranges::none_of(guards_, [&](const Formula& guard) {
      return find_part(guard,
                       [&](const Formula& part) {
                         return part->kind == Kind::kIndex && !mentions(value_[0], part);
                       })
          .has_value();
    });
  }

  Step finish() const {
    Step step{
        .left = left_,
        .value = guards_one_factor() ? under_guards(value_[0]) * value_[1] : under_guards(value_)};
    for (const Unknown& unknown : unknowns_) {
      const Range& range = unknown.range;
      if (mentions(step.value, range.index)) {
        step.reduced.push_back(range);
      } else {
        // No loop runs over an index that a statement does not use.
        step.value = step.value * Domain().simplify(range.end - range.begin);
      }
    }
    return step;
  }

  const Flow* flow_;
  Ranges left_;
  std::vector<Equation> equations_;
  Formula value_;
  std::vector<Unknown> unknowns_;
  Formulas guards_;
  Ranges facts_;
  int64_t serial_ = 0;
  bool has_named_divisions_ = false;
};

// Inside a read, its subscripts are known to be the left indices.
Formula with_left_indices(const Formula& value, const Formulas& subscripts, const Ranges& left) {
  return replace(value, [&](const Formula& part) -> std::optional<Formula> {
    if (!part->has_index || !is_exact(part)) return std::nullopt;
    for (size_t position = 0; position < subscripts.size(); ++position) {
      if (is_lookup(subscripts[position])) continue;
      const Formula shift = (Polynomial(part) - Polynomial(subscripts[position])).formula();
      if (!shift->has_index && subscripts[position]->has_index) return left[position].index + shift;
    }
    return std::nullopt;
  });
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

}  // namespace

Ranges ranges_over(const Variable& tensor, const Formulas& subscripts) {
  Ranges ranges;
  ranges.reserve(tensor.shape.size());
  for (size_t position = 0; position < tensor.shape.size(); ++position) {
    const Formula& end = tensor.shape[position];
    std::string name = end->kind == Kind::kSize ? lower_case(end->name) : "i";
    if (!tensor.index_names.empty()) name = tensor.index_names[position];
    if (!subscripts.empty()) {
      const Formula& subscript = subscripts[position];
      if (!subscript->label.empty()) name = subscript->label;
      if (subscript->kind == Kind::kIndex) name = subscript->name;
    }
    ranges.push_back({index(name, static_cast<int64_t>(position) + 1), 0, end});
  }
  return ranges;
}

std::vector<Contribution> invert(const Flow& flow, const Step& step, const Formula& read,
                                 const Shares& shares) {
  const Ranges left = ranges_over(flow.tensors[read->integer], read->operands);
  const Domain domain(joined(step.left, step.reduced));
  std::vector<Equation> equations;
  Shares tested = shares;
  Formulas subscripts;
  bool looks_up = false;
  for (size_t position = 0; position < left.size(); ++position) {
    const Formula& subscript = subscripts.emplace_back(without_widening(read[position]));
    if (!is_lookup(subscript)) {
      equations.push_back({subscript, left[position].index});
      continue;
    }
    looks_up = looks_up || subscript->has_index;
    const Formula place = clamped(subscript, left[position].end, domain);
    // The test comes last, because the conditions may be what makes it safe to evaluate.
    for (Share& share : tested) {
      share.conditions.push_back(operation("==", {place, left[position].index}));
    }
  }
  std::vector<Contribution> contributions;
  Summation(flow, step, left, std::move(equations),
            with_left_indices(sum_of(tested), subscripts, left))
      .solve_by_cases(0, contributions);
  for (Contribution& contribution : contributions) {
    contribution.step.offset = step.offset;
    contribution.searches =
        (contribution.searches || looks_up) && !contribution.step.reduced.empty();
  }
  return contributions;
}

}  // namespace tctune::lang::gradient
