#include "tuner/reference/reductions.h"

#include <cmath>
#include <limits>

namespace tctune::reference {
namespace {

using Halide::select;
using lang::Operation;
using lang::Reduction;

// Roundings that err independently stay within this many times sqrt(n) half-ulps of the partial
// sums, but for about one sum in 10^9.
constexpr double kRandomRoundings = 3;
// Terms of one sign can all round the same way, as equal terms do. This is the share of a half-ulp
// of the total that each then loses.
constexpr double kDrift = 0.5;
// Tensor cores truncate, so that they lose this share more, whatever the signs.
constexpr double kTruncation = 0.6;
// How many standard deviations a random walk is allowed.
constexpr double kDeviations = 6;

// Zero if the value is a multiple of the grain, or is not finite.
Expr fraction_of(const Expr& value, double grain) {
  const Expr scaled = finite_size(value) * real(1 / grain);
  return scaled - floor(scaled);
}

Expr unless_it_may_overflow(const Expr& error, const Expr& largest, ScalarType type) {
  const double limit = type == ScalarType::kFloat32 ? std::numeric_limits<float>::max()
                                                    : std::numeric_limits<double>::max();
  return select(at_most(largest, real(limit)), or_unbounded(error), infinity());
}

}  // namespace

Expr Accumulator::identity() const {
  const Halide::Type type = term.type();
  if (reduction == Reduction::kMinimum) return type.is_float() ? infinity(type) : type.max();
  if (reduction == Reduction::kMaximum)
    return type.is_float() ? negate(infinity(type)) : type.min();
  return Halide::Internal::make_const(type, reduction == Reduction::kProduct ? 1 : 0);
}

Expr Accumulator::combine(const Expr& total, const Expr& more) const {
  switch (reduction) {
    case Reduction::kProduct:
      return apply(Operation::kMultiply, total, more);
    case Reduction::kMinimum:
      return apply(Operation::kMinimum, total, more);
    case Reduction::kMaximum:
      return apply(Operation::kMaximum, total, more);
    default:
      return apply(Operation::kAdd, total, more);
  }
}

ReductionModel::ReductionModel(const Context& context, const lang::Statement& statement)
    : context_(context),
      statement_(statement),
      type_(statement.value->type),
      terms_(term_count(context.program, statement)),
      random_signs_(context.with_errors && statement.reduction == Reduction::kSum &&
                    context.dataflow.has_random_signs(statement, context.symmetric_inputs)) {}

std::vector<Accumulator> ReductionModel::accumulators(const Bounded& term) const {
  const Reduction reduction = statement_.reduction;
  const auto& [value, error] = term;
  if (reduction == Reduction::kMinimum || reduction == Reduction::kMaximum) {
    if (!error.defined()) return {{reduction, value}};
    // The furthest that any term may reach. The winner may fall back by no more than that.
    const Expr toward = reduction == Reduction::kMaximum ? error : negate(error);
    return {{reduction, value},
            {reduction, select(is_finite_number(error), widen(value) + toward, toward)}};
  }
  if (!is_float(type_)) {
    if (!error.defined()) return {{reduction, value}};
    return {{reduction, value}, {Reduction::kSum, error}};
  }
  std::vector<Accumulator> all = {{reduction, widen(value)}};
  if (!context_.with_errors) return all;
  if (reduction == Reduction::kProduct) {
    const Expr reach = finite_size(value) + term.error_or_zero();
    all.push_back({Reduction::kProduct, reach});
    all.push_back({Reduction::kProduct, max(reach, real(1))});
    all.push_back({Reduction::kSum, fraction_of(value, 1) + term.error_or_zero()});
    return all;
  }
  all.push_back(norm_accumulator(finite_size(value)));
  all.push_back({Reduction::kSum, fraction_of(value, grain_of(*statement_.value))});
  if (error.defined()) all.push_back(norm_accumulator(error));
  return all;
}

Bounded ReductionModel::finish(const std::vector<Expr>& totals) const {
  const Expr value = convert(totals[0], type_);
  if (totals.size() == 1) return {value};
  const Reduction reduction = statement_.reduction;
  if (reduction == Reduction::kMinimum || reduction == Reduction::kMaximum) {
    return {value, gap(totals[1], value)};
  }
  if (reduction == Reduction::kProduct) {
    return {value, is_float(type_) ? product_error(totals)
                                   : select(is_nonzero(totals[1]), infinity(), real(0))};
  }
  if (!is_float(type_)) return {value, unless_it_may_wrap({value, totals[1]}, type_)};
  const Expr error_norm = totals.size() > 3 ? norm_from(totals[3]) : real(0);
  return {value, sum_error(totals[0], norm_from(totals[1]), error_norm, totals[2],
                           grain_of(*statement_.value))};
}

std::vector<Accumulator> ReductionModel::factor_accumulators(const Bounded& factor,
                                                             const lang::Node& node) const {
  const Expr size = finite_size(factor.value);
  std::vector<Accumulator> all = {{Reduction::kSum, fraction_of(factor.value, grain_of(node))},
                                  norm_accumulator(size),
                                  {Reduction::kMaximum, size}};
  if (factor.error.defined()) {
    all.push_back(norm_accumulator(factor.error));
    all.push_back({Reduction::kMaximum, factor.error});
  }
  return all;
}

Bounded ReductionModel::finish_products(const Expr& sum, const std::vector<Expr>& left,
                                        const std::vector<Expr>& right) const {
  if (!context_.with_errors) return {sum};
  constexpr size_t kSizes = 1;
  constexpr size_t kErrors = 3;
  // The norm of a product is at most that of one factor times the other's largest element.
  const auto norm_of_product = [&](size_t a, size_t b) {
    if (a >= left.size() || b >= right.size()) return real(0);
    return min(or_unbounded(norm_from(left[a]) * right[b + 1]),
               or_unbounded(left[a + 1] * norm_from(right[b])));
  };
  const Expr error_norm = norm_of_product(kErrors, kSizes) + norm_of_product(kSizes, kErrors) +
                          norm_of_product(kErrors, kErrors);
  return {sum, sum_error(sum, norm_of_product(kSizes, kSizes), error_norm, left[0] + right[0],
                         grain_of(*statement_.value))};
}

Accumulator ReductionModel::norm_accumulator(const Expr& size) const {
  return {Reduction::kSum, random_signs_ ? size * size : size};
}

Expr ReductionModel::norm_from(const Expr& total) const {
  return random_signs_ ? sqrt(total) : total;
}

Expr ReductionModel::sum_error(const Expr& sum, const Expr& norm, const Expr& error_norm,
                               const Expr& fraction, double grain) const {
  const lang::Node& term = *statement_.value;
  const Expr size = finite_size(sum);
  const Expr reach = norm + error_norm;
  const Expr sum_of_sizes = random_signs_ ? real(std::sqrt(terms_)) * reach : reach;

  // Partial sums in any order: the largest, a generous typical one, and the part that is no walk.
  Expr largest = (sum_of_sizes + size) * real(0.5);
  Expr typical = largest;
  Expr coherent = context_.dataflow.follows_position(term) ? largest : size;
  Expr inherited = error_norm;
  if (random_signs_) {
    largest = min(largest, size + real(kDeviations) * reach);
    typical = min(largest, size + 2 * reach);
    coherent = max(size - real(kDeviations) * norm, real(0));
    inherited = real(std::min(std::sqrt(terms_), kDeviations)) * error_norm;
  }

  Expr likely =
      real(kRandomRoundings * std::sqrt(terms_)) * typical + real(kDrift * terms_) * coherent;
  Expr worst = real(terms_ + 2) * sum_of_sizes;
  if (any_node(term,
               [&](const auto& node) { return suits_tensor_cores(context_, statement_, node); })) {
    likely += real(kTruncation * terms_) * (random_signs_ ? typical : coherent);
    worst *= 2;
  }
  // In float64 the reference's sum is no better than the kernel's.
  const double unit = unit_roundoff(type_) * (type_ == ScalarType::kFloat64 ? 2 : 1);
  const Expr rounding = real(unit) * (min(likely, worst) + 2 * size) +
                        real(terms_ * underflow_loss(type_, context_.program.numerics));
  const Expr is_exact = !is_nonzero(fraction + error_norm) &&
                        at_most(largest, real(grain / unit_roundoff(type_) - grain));
  return select(is_exact, real(0), unless_it_may_overflow(inherited + rounding, largest, type_));
}

Expr ReductionModel::product_error(const std::vector<Expr>& totals) const {
  const Expr& reach = totals[1];
  const Expr& largest = totals[2];
  const double unit = unit_roundoff(type_);
  const double growth = std::expm1((terms_ + 1) * unit * (type_ == ScalarType::kFloat64 ? 4 : 1));
  const Expr error = absolute(reach - finite_size(totals[0])) + real(growth) * reach +
                     real(terms_ * underflow_loss(type_, context_.program.numerics)) * largest;
  const Expr is_exact = !is_nonzero(totals[3]) && at_most(largest, real(1 / unit));
  return select(is_exact, real(0), unless_it_may_overflow(error, largest, type_));
}

}  // namespace tctune::reference
