#pragma once

#include <vector>

#include "tuner/reference/translate.h"

// What a reduction accumulates, and the value and error that follow from the totals.
namespace tctune::reference {

struct Accumulator {
  lang::Reduction reduction = lang::Reduction::kSum;
  Expr term;

  Expr identity() const;
  Expr combine(const Expr& total, const Expr& more) const;
};

class ReductionModel {
 public:
  ReductionModel(const Context& context, const lang::Statement& statement);

  std::vector<Accumulator> accumulators(const Bounded& term) const;
  Bounded finish(const std::vector<Expr>& totals) const;

  // A float sum of products can be bounded by its two factors' totals alone, which leaves nothing
  // but the sum itself for the inner loop.
  std::vector<Accumulator> factor_accumulators(const Bounded& factor, const lang::Node& node) const;
  Bounded finish_products(const Expr& sum, const std::vector<Expr>& left,
                          const std::vector<Expr>& right) const;

 private:
  // Of terms or their errors: Euclidean when signs are random, and otherwise a plain sum.
  Accumulator norm_accumulator(const Expr& size) const;
  Expr norm_from(const Expr& total) const;

  Expr sum_error(const Expr& sum, const Expr& norm, const Expr& error_norm, const Expr& fraction,
                 double grain) const;
  Expr product_error(const std::vector<Expr>& totals) const;

  const Context& context_;
  const lang::Statement& statement_;
  ScalarType type_;
  double terms_;
  bool random_signs_;
};

}  // namespace tctune::reference
