#include "codegen/lang/gradient/polynomial.h"

#include <algorithm>
#include <iterator>
#include <set>

namespace tctune::lang::gradient {
namespace {

constexpr size_t kMostTerms = 256;
constexpr size_t kMostFactors = 32;
constexpr int64_t kLargestCoefficient = int64_t{1} << 61;

Formula product_of(const Formulas& factors, int64_t coefficient) {
  Formula product = coefficient;
  for (const Formula& factor : factors) product = product * factor;
  return product;
}

}  // namespace

Polynomial::Polynomial(const Formula& formula) {
  const bool expands = is_exact(formula);
  if (const auto number = formula.integer()) {
    add({}, *number);
  } else if (expands && formula.is("negate")) {
    *this = -Polynomial(formula[0]);
  } else if (expands && formula.is("+")) {
    *this = Polynomial(formula[0]) + Polynomial(formula[1]);
  } else if (expands && formula.is("-")) {
    *this = Polynomial(formula[0]) - Polynomial(formula[1]);
  } else if (expands && formula.is("*")) {
    *this = Polynomial(formula[0]) * Polynomial(formula[1]);
  } else {
    add({formula}, 1);
  }
}

void Polynomial::add(const Formulas& factors, int64_t coefficient) {
  int64_t& sum = terms_[factors];
  if (__builtin_add_overflow(sum, coefficient, &sum) || sum > kLargestCoefficient ||
      sum < -kLargestCoefficient || terms_.size() > kMostTerms || factors.size() > kMostFactors) {
    throw TooLarge();
  }
  if (sum == 0) terms_.erase(factors);
}

// What is added comes before what is subtracted, and the constant comes last if it can.
Formula Polynomial::formula() const {
  const auto found = terms_.find({});
  int64_t constant = found == terms_.end() ? 0 : found->second;
  Formula sum;
  for (const auto& [factors, coefficient] : terms_) {
    if (coefficient > 0 && !factors.empty()) sum = sum + product_of(factors, coefficient);
  }
  if (is_zero(sum) && constant > 0) sum = std::exchange(constant, 0);
  for (const auto& [factors, coefficient] : terms_) {
    if (coefficient > 0 || factors.empty()) continue;
    const Formula term = product_of(factors, -coefficient);
    sum = is_zero(sum) ? -term : sum - term;
  }
  return sum + constant;
}

std::optional<int64_t> Polynomial::constant() const {
  if (terms_.empty()) return 0;
  if (terms_.size() > 1 || !terms_.begin()->first.empty()) return std::nullopt;
  return terms_.begin()->second;
}

Formulas Polynomial::atoms() const {
  std::set<Formula> atoms;
  for (const auto& term : terms_) atoms.insert(term.first.begin(), term.first.end());
  return {atoms.begin(), atoms.end()};
}

bool Polynomial::has_no_negative_term() const {
  return std::ranges::all_of(terms_, [](const auto& term) { return term.second > 0; });
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  Polynomial sum = *this;
  for (const auto& [factors, coefficient] : other.terms_) sum.add(factors, coefficient);
  return sum;
}

Polynomial Polynomial::operator-(const Polynomial& other) const { return *this + -other; }

Polynomial Polynomial::operator-() const {
  Polynomial negated = *this;
  for (auto& term : negated.terms_) term.second = -term.second;
  return negated;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  Polynomial product;
  for (const auto& [left, left_coefficient] : terms_) {
    for (const auto& [right, right_coefficient] : other.terms_) {
      Formulas factors;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(factors));
      int64_t coefficient = 0;
      if (__builtin_mul_overflow(left_coefficient, right_coefficient, &coefficient)) {
        throw TooLarge();
      }
      product.add(factors, coefficient);
    }
  }
  return product;
}

std::pair<Polynomial, Polynomial> Polynomial::divide(const Polynomial& divisor) const {
  if (divisor.terms_.size() != 1) return {Polynomial(), *this};
  const auto& [wanted, scale] = *divisor.terms_.begin();
  Polynomial quotient;
  Polynomial rest;
  for (const auto& [factors, coefficient] : terms_) {
    Formulas others;
    std::set_difference(factors.begin(), factors.end(), wanted.begin(), wanted.end(),
                        std::back_inserter(others));
    if (coefficient % scale == 0 && others.size() + wanted.size() == factors.size()) {
      quotient.add(others, coefficient / scale);
    } else {
      rest.add(factors, coefficient);
    }
  }
  return {quotient, rest};
}

Polynomial Polynomial::terms_with(const std::function<bool(const Formula&)>& test) const {
  Polynomial chosen = *this;
  std::erase_if(chosen.terms_,
                [&](const auto& term) { return std::ranges::none_of(term.first, test); });
  return chosen;
}

}  // namespace tctune::lang::gradient
