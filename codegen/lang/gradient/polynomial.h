#pragma once

#include <utility>

#include "codegen/lang/gradient/formula.h"

namespace tctune::lang::gradient {

// Integer arithmetic in normal form. Its atoms are indices, sizes, and whatever is no sum or
// product, such as a quotient. Every operation may throw TooLarge.
class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(const Formula& formula);

  Formula formula() const;
  std::optional<int64_t> constant() const;
  // Without repeats, in the order of formulas.
  Formulas atoms() const;
  bool has_no_negative_term() const;

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const;
  Polynomial operator*(const Polynomial& other) const;
  Polynomial operator-() const;

  // The quotient of the terms that `divisor` divides, and the other terms. A divisor of several
  // terms divides none.
  std::pair<Polynomial, Polynomial> divide(const Polynomial& divisor) const;
  // The terms with an atom that passes the test.
  Polynomial terms_with(const std::function<bool(const Formula&)>& test) const;

 private:
  void add(const Formulas& factors, int64_t coefficient);

  std::map<Formulas, int64_t> terms_;  // sorted factors, and a coefficient that is never zero
};

}  // namespace tctune::lang::gradient
