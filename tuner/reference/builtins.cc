#include "tuner/reference/builtins.h"

#include <algorithm>
#include <array>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>
#include <string>

namespace tctune::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr long double kPi = std::numbers::pi_v<long double>;
constexpr long double kRootTwo = std::numbers::sqrt2_v<long double>;

double sin_pi(double x) {
  double turn = std::remainder(x, 2.0);
  if (std::abs(turn) > 0.5) turn = std::copysign(1.0, turn) - turn;
  return turn == 0 ? std::copysign(0.0, x) : static_cast<double>(std::sin(kPi * turn));
}

double cos_pi(double x) {
  return static_cast<double>(std::sin(kPi * (0.5L - std::abs(std::remainder(x, 2.0)))));
}

// The terms of the power series are all positive, so it is accurate wherever the sum is finite.
double bessel_i(int order, double x) {
  if (std::isnan(x)) return x;
  if (std::abs(x) > 720) return order == 0 ? kInfinity : std::copysign(kInfinity, x);
  const long double half = x / 2.0L;
  long double term = order == 0 ? 1 : half;
  long double sum = term;
  for (int k = 1; std::abs(term) > 1e-20L * std::abs(sum); ++k) {
    term *= half * half / (k * (k + order));
    sum += term;
  }
  return static_cast<double>(sum);
}

double erf_inverse(double x) {
  if (std::abs(x) < 1) return x == 0 ? x : boost::math::erf_inv(x);
  return std::abs(x) == 1 ? x * kInfinity : kNan;
}

double erfc_inverse(double x) {
  if (x > 0 && x < 2) return boost::math::erfc_inv(x);
  return x == 0 || x == 2 ? (1 - x) * kInfinity : kNan;
}

double scaled_erfc(double x) {
  const long double wide = x;
  if (!(x > 25)) return static_cast<double>(std::exp(wide * wide) * std::erfc(wide));
  long double term = 1;
  long double sum = 1;
  for (int k = 1; k < 12; ++k) {
    term *= (1 - 2 * k) / (2 * wide * wide);
    sum += term;
  }
  return static_cast<double>(sum / (wide * std::sqrt(kPi)));
}

long double norm(long double a, long double b, long double c, long double d) {
  return std::hypot(std::hypot(a, b), std::hypot(c, d));
}

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // lgamma writes a global
}

// As on the GPU, -0 is below +0.
double maximum(double a, double b) { return a == b && std::signbit(a) ? b : std::fmax(a, b); }

// clang-format off
#define TCTUNE_OF(expression)                                                                \
  []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double c,        \
     [[maybe_unused]] double d) { return static_cast<double>(expression); }

using enum Shape;
using enum FastForm;

// The ulps are those of the CUDA programming guide's tables of mathematical functions.
constexpr auto kBuiltins = std::to_array<Builtin>({
    {"acos", TCTUNE_OF(std::acos(a)), 3, 2},
    {"acosh", TCTUNE_OF(std::acosh(a)), 4, 3},
    {"asin", TCTUNE_OF(std::asin(a)), 4, 2},
    {"asinh", TCTUNE_OF(std::asinh(a)), 3, 3, kMonotonic, kSame, 1},
    {"atan", TCTUNE_OF(std::atan(a)), 2, 2},
    {"atan2", TCTUNE_OF(std::atan2(a, b)), 3, 2},
    {"atanh", TCTUNE_OF(std::atanh(a)), 3, 2},
    {"cbrt", TCTUNE_OF(std::cbrt(a * 1.0L)), 1, 1},
    {"ceil", TCTUNE_OF(std::ceil(a))},
    {"copysign", TCTUNE_OF(std::copysign(a, b))},
    {"cos", TCTUNE_OF(std::cos(a)), 2, 2, kWavy, kPeriodic, 1},
    {"cosh", TCTUNE_OF(std::cosh(a)), 2, 1},
    {"cospi", TCTUNE_OF(cos_pi(a)), 2, 2, kWavy, kSame, 3.15},
    {"cyl_bessel_i0", TCTUNE_OF(bessel_i(0, a)), 6, 6},
    {"cyl_bessel_i1", TCTUNE_OF(bessel_i(1, a)), 6, 6},
    {"erf", TCTUNE_OF(std::erf(a)), 2, 2, kMonotonic, kSame, 1.13},
    {"erfc", TCTUNE_OF(std::erfc(a)), 4, 5},
    {"erfcinv", TCTUNE_OF(erfc_inverse(a)), 4, 6},
    {"erfcx", TCTUNE_OF(scaled_erfc(a)), 4, 4},
    {"erfinv", TCTUNE_OF(erf_inverse(a)), 2, 5},
    {"exp", TCTUNE_OF(std::exp(a)), 2, 1, kMonotonic, kExponential},
    {"exp10", TCTUNE_OF(std::pow(10.0, a)), 2, 1, kMonotonic, kExponential},
    {"exp2", TCTUNE_OF(std::exp2(a)), 2, 1},
    {"expm1", TCTUNE_OF(std::expm1(a)), 1, 1},
    {"fabs", TCTUNE_OF(std::abs(a)), 0, 0, kMonotonic, kSame, 1},
    {"fdim", TCTUNE_OF(std::fdim(a, b)), 0.5, 0.5},
    {"fdivide", TCTUNE_OF(a / b), 0.5, 0.5},
    {"floor", TCTUNE_OF(std::floor(a))},
    {"fma", TCTUNE_OF(std::fma(a, b, c)), 0.5, 0.5},
    {"fmax", TCTUNE_OF(maximum(a, b))},
    {"fmin", TCTUNE_OF(-maximum(-a, -b))},
    {"fmod", TCTUNE_OF(std::fmod(a, b)), 0, 0, kWavy},
    {"hypot", TCTUNE_OF(std::hypot(a, b)), 3, 2},
    {"j0", TCTUNE_OF(j0(a)), 9, 7, kWavy, kSame, 1, 4e-6},
    {"j1", TCTUNE_OF(j1(a)), 9, 7, kWavy, kSame, 1, 4e-6},
    {"lgamma", TCTUNE_OF(log_gamma(a)), 6, 4, kPoles, kAbsolute, 0, 4e-6},
    {"log", TCTUNE_OF(std::log(a)), 1, 1, kMonotonic, kAbsolute},
    {"log10", TCTUNE_OF(std::log10(a)), 2, 1, kMonotonic, kAbsolute},
    {"log1p", TCTUNE_OF(std::log1p(a)), 1, 1},
    {"log2", TCTUNE_OF(std::log2(a)), 1, 1, kMonotonic, kAbsolute},
    {"logb", TCTUNE_OF(std::logb(a))},
    {"nextafter", TCTUNE_OF(std::nextafter(a, b))},
    {"norm3d", TCTUNE_OF(norm(a, b, c, 0)), 3, 2},
    {"norm4d", TCTUNE_OF(norm(a, b, c, d)), 3, 2},
    {"normcdf", TCTUNE_OF(std::erfc(-a / kRootTwo) / 2), 5, 5},
    {"normcdfinv", TCTUNE_OF(0 - kRootTwo * erfc_inverse(2 * a)), 5, 8},
    {"pow", TCTUNE_OF(std::pow(a, b)), 4, 2, kMonotonic, kPower},
    {"rcbrt", TCTUNE_OF(1 / std::cbrt(a * 1.0L)), 1, 1},
    {"remainder", TCTUNE_OF(std::remainder(a, b)), 0, 0, kWavy},
    {"rhypot", TCTUNE_OF(1 / norm(a, b, 0, 0)), 2, 1},
    {"rnorm3d", TCTUNE_OF(1 / norm(a, b, c, 0)), 2, 1},
    {"rnorm4d", TCTUNE_OF(1 / norm(a, b, c, d)), 2, 1},
    {"round", TCTUNE_OF(std::round(a))},
    {"rsqrt", TCTUNE_OF(1 / std::sqrt(a)), 2, 1},
    {"sin", TCTUNE_OF(std::sin(a)), 2, 2, kWavy, kPeriodic, 1},
    {"sinh", TCTUNE_OF(std::sinh(a)), 3, 2},
    {"sinpi", TCTUNE_OF(sin_pi(a)), 2, 2, kWavy, kSame, 3.15},
    {"sqrt", TCTUNE_OF(std::sqrt(a)), 0.5, 0.5},
    {"tan", TCTUNE_OF(std::tan(a)), 4, 2, kPoles, kTangent},
    {"tanh", TCTUNE_OF(std::tanh(a)), 2, 1, kMonotonic, kTanh},
    {"tgamma", TCTUNE_OF(std::tgamma(a)), 11, 10, kPoles, kExponential},
    {"trunc", TCTUNE_OF(std::trunc(a))},
    {"y0", TCTUNE_OF(y0(a)), 9, 7, kWavy, kAbsolute, 0, 4e-6},
    {"y1", TCTUNE_OF(y1(a)), 9, 7, kWavy, kAbsolute, 0, 4e-6},
});
// clang-format on
#undef TCTUNE_OF

constexpr int position_of(std::string_view name) {
  return static_cast<int>(std::ranges::find(kBuiltins, name, &Builtin::name) - kBuiltins.begin());
}

constexpr int kFma = position_of("fma");
constexpr int kNextAfter = position_of("nextafter");
constexpr int kFmod = position_of("fmod");
constexpr int kRemainder = position_of("remainder");

// The points of an argument's interval at which a function's extremes lie.
struct Probes {
  std::array<double, 4> points;
  int count;

  Probes(double value, double error) : points{value - error, value + error, -0.0, 0.0} {
    count = error == 0 ? 1 : (std::abs(value) <= error ? 4 : 2);
  }
};

}  // namespace

int find_builtin(std::string_view name) {
  const int position = position_of(name);
  if (position == std::ssize(kBuiltins)) {
    throw std::logic_error("the reference has no builtin " + std::string(name));
  }
  return position;
}

const Builtin& builtin_at(int position) { return kBuiltins.at(position); }

double call_builtin(int32_t position, int32_t single, double a, double b, double c, double d) {
  if (single == 0) return kBuiltins[position].function(a, b, c, d);
  // These two do not give the float32 result when their float64 result is rounded.
  if (position == kFma) return std::fmaf(a, b, c);
  if (position == kNextAfter) return std::nextafterf(a, b);
  return static_cast<float>(kBuiltins[position].function(a, b, c, d));
}

double builtin_spread(int32_t position, int32_t single, double result, double a, double b, double c,
                      double d, double a_error, double b_error, double c_error, double d_error) {
  const double total_error = a_error + b_error + c_error + d_error;
  if (total_error == 0) return 0;
  const Shape shape = kBuiltins[position].shape;
  const bool has_period = position == kFmod || position == kRemainder;
  const double narrow =
      has_period ? std::abs(b) / 8 / (1 + (b_error > 0 ? std::abs(a / b) : 0)) : 0.125;
  if (std::isinf(total_error) || (shape != kMonotonic && total_error > narrow)) return kInfinity;

  const std::array<Probes, 4> probes = {{{a, a_error}, {b, b_error}, {c, c_error}, {d, d_error}}};
  double spread = 0;
  const int count = probes[0].count * probes[1].count * probes[2].count * probes[3].count;
  for (int corner = 0; corner < count; ++corner) {
    std::array<double, 4> at{};
    for (int argument = 0, rest = corner; argument < 4; ++argument) {
      at[argument] = probes[argument].points[rest % probes[argument].count];
      rest /= probes[argument].count;
    }
    const double other = call_builtin(position, single, at[0], at[1], at[2], at[3]);
    if (std::isnan(other) != std::isnan(result)) return kInfinity;
    if (other != result && !std::isnan(other)) spread = std::max(spread, std::abs(other - result));
  }
  // Past a pole the ends say nothing of the values between them.
  if (shape == kPoles && spread > 0.25) {
    if (spread > std::abs(result) / 4 || (a < a_error && std::abs(a - std::round(a)) <= a_error)) {
      return kInfinity;
    }
  }
  return shape == kMonotonic ? spread : 1.5 * spread;
}

}  // namespace tctune::reference
