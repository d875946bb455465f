// Every maths function of the language, as NVRTC compiles it, against the host's.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "tests/tuner/emulator/harness.h"

namespace tctune::emulator::testing {
namespace {

using Real = long double;
constexpr Real kPi = std::numbers::pi_v<Real>;
constexpr Real kRoot2 = std::numbers::sqrt2_v<Real>;
constexpr int kPoints = 96;

// Where a monotonic function takes the value `y`.
Real invert(Real (*function)(Real), Real y) {
  Real low = -10;
  Real high = 10;
  const bool rising = function(low) < function(high);
  for (int step = 0; step < 80; ++step) {
    const Real middle = (low + high) / 2;
    ((function(middle) < y) == rising ? low : high) = middle;
  }
  return low;
}

Real normal_cdf(Real x) { return erfcl(-x / kRoot2) / 2; }

struct Function {
  const char* name;
  int arguments;
  float low;
  float high;
  Real (*exact)(Real, Real, Real, Real);
  bool absolute = false;  // near its zeros, only the absolute error is small
};

#define OF(expression)                                                          \
  []([[maybe_unused]] Real a, [[maybe_unused]] Real b, [[maybe_unused]] Real c, \
     [[maybe_unused]] Real d) -> Real { return expression; }

// clang-format off
const Function kFunctions[] = {
    {"acos", 1, -1.1, 1.1, OF(acosl(a))},
    {"acosh", 1, 0.5, 50, OF(acoshl(a))},
    {"asin", 1, -1.1, 1.1, OF(asinl(a))},
    {"asinh", 1, -50, 50, OF(asinhl(a))},
    {"atan", 1, -9, 9, OF(atanl(a))},
    {"atanh", 1, -1.1, 1.1, OF(atanhl(a))},
    {"cbrt", 1, -99, 99, OF(cbrtl(a))},
    {"ceil", 1, -9, 9, OF(ceill(a))},
    {"cos", 1, -9, 9, OF(cosl(a))},
    {"cos", 1, -1e12, 1e12, OF(cosl(a))},
    {"cospi", 1, -9, 9, OF(cosl(a * kPi)), true},
    {"cyl_bessel_i0", 1, 0, 30, OF(std::cyl_bessel_il(0, a))},
    {"cyl_bessel_i1", 1, 0, 30, OF(std::cyl_bessel_il(1, a))},
    {"erf", 1, -4, 4, OF(erfl(a))},
    {"erfc", 1, -4, 8, OF(erfcl(a))},
    {"erfcinv", 1, 0, 2, OF(invert(erfcl, a))},
    {"erfcx", 1, -3, 30, OF(expl(a * a) * erfcl(a))},
    {"erfinv", 1, -1, 1, OF(invert(erfl, a))},
    {"exp", 1, -80, 95, OF(expl(a))},
    {"exp2", 1, -120, 135, OF(exp2l(a))},
    {"exp10", 1, -30, 30, OF(exp10l(a))},
    {"expm1", 1, -3, 3, OF(expm1l(a))},
    {"fabs", 1, -9, 9, OF(fabsl(a))},
    {"floor", 1, -9, 9, OF(floorl(a))},
    {"j0", 1, -30, 30, OF(j0l(a)), true},
    {"j1", 1, -30, 30, OF(j1l(a)), true},
    {"lgamma", 1, -5, 30, OF(lgammal(a)), true},
    {"log", 1, -1, 30, OF(logl(a))},
    {"log2", 1, -1, 30, OF(log2l(a))},
    {"log10", 1, -1, 30, OF(log10l(a))},
    {"log1p", 1, -1.2, 3, OF(log1pl(a))},
    {"logb", 1, -99, 99, OF(logbl(a))},
    {"normcdf", 1, -8, 8, OF(normal_cdf(a))},
    {"normcdfinv", 1, 0, 1, OF(invert(normal_cdf, a))},
    {"rcbrt", 1, -99, 99, OF(1 / cbrtl(a))},
    {"round", 1, -9, 9, OF(roundl(a))},
    {"rsqrt", 1, -1, 99, OF(1 / sqrtl(a))},
    {"sin", 1, -9, 9, OF(sinl(a))},
    {"sin", 1, -1e30, 1e30, OF(sinl(a))},
    {"sinh", 1, -20, 20, OF(sinhl(a))},
    {"cosh", 1, -20, 20, OF(coshl(a))},
    {"sinpi", 1, -9, 9, OF(sinl(a * kPi)), true},
    {"sqrt", 1, -1, 99, OF(sqrtl(a))},
    {"tan", 1, -9, 9, OF(tanl(a))},
    {"tanh", 1, -6, 6, OF(tanhl(a))},
    {"tgamma", 1, -6, 20, OF(tgammal(a))},
    {"trunc", 1, -9, 9, OF(truncl(a))},
    {"y0", 1, 0, 30, OF(y0l(a)), true},
    {"y1", 1, 0, 30, OF(y1l(a)), true},
    {"atan2", 2, -9, 9, OF(atan2l(a, b))},
    {"copysign", 2, -9, 9, OF(copysignl(a, b))},
    {"fdim", 2, -9, 9, OF(fdiml(a, b))},
    {"fdivide", 2, -9, 9, OF(a / b)},
    {"fmax", 2, -9, 9, OF(fmaxl(a, b))},
    {"fmin", 2, -9, 9, OF(fminl(a, b))},
    {"fmod", 2, -99, 99, OF(fmodl(a, b))},
    {"hypot", 2, -9, 9, OF(hypotl(a, b))},
    {"nextafter", 2, -9, 9, OF(a)},
    {"pow", 2, -1, 9, OF(powl(a, b))},
    {"remainder", 2, -99, 99, OF(remainderl(a, b))},
    {"rhypot", 2, -9, 9, OF(1 / hypotl(a, b))},
    {"fma", 3, -9, 9, OF(fmal(a, b, c))},
    {"norm3d", 3, -9, 9, OF(sqrtl(a * a + b * b + c * c))},
    {"rnorm3d", 3, -9, 9, OF(1 / sqrtl(a * a + b * b + c * c))},
    {"norm4d", 4, -9, 9, OF(sqrtl(a * a + b * b + c * c + d * d))},
    {"rnorm4d", 4, -9, 9, OF(1 / sqrtl(a * a + b * b + c * c + d * d))},
};
// clang-format on

std::string source_for(bool single) {
  std::string source = single ? "typedef float T;\n" : "typedef double T;\n";
  for (const Function& function : kFunctions) {
    std::string call = fmt::format("{}{}(x[i]", function.name, single ? "f" : "");
    if (call == "fdivide(x[i]") call = "__ddiv_rn(x[i]";  // CUDA has no fdivide for doubles
    for (int next = 1; next < function.arguments; ++next)
      call += fmt::format(", x[i + {}]", next * kPoints);
    source += fmt::format("KERNEL f{}(const T* x, T* y) {{ int i = threadIdx.x; y[i] = {}); }}\n",
                          &function - kFunctions, call);
  }
  return source;
}

template <typename T>
void check_function(const Module& module, const Function& function, bool fast) {
  const std::vector<float> points = random_floats(4 * kPoints, 7, function.low, function.high);
  const std::vector<T> x(points.begin(), points.end());
  std::vector<T> y(kPoints);
  Call(module, fmt::format("f{}", &function - kFunctions), {1}, {kPoints})
      .in("x", x)
      .out("y", y)
      .run();
  const bool rough = fast && sizeof(T) == 4;
  for (int i = 0; i < kPoints; ++i) {
    if (function.name == std::string_view("nextafter")) {
      ASSERT_EQ(y[i], std::nextafter(x[i], x[i + kPoints]));
      continue;
    }
    const T exact = function.exact(x[i], x[i + kPoints], x[i + 2 * kPoints], x[i + 3 * kPoints]);
    const T scale = std::max<T>(std::abs(exact), function.absolute || rough ? 1 : 0);
    T tolerance = (rough               ? 128
                   : function.absolute ? 32
                                       : 12) *
                  std::numeric_limits<T>::epsilon() * scale;
    // CUDA's j0, j1, y0 and y1 switch to a coarser series for large arguments.
    const bool is_bessel = function.name[0] == 'j' || function.name[0] == 'y';
    if (is_bessel && std::abs(x[i]) > 8) tolerance = std::max<T>(tolerance, 5e-12);
    const bool right = std::isnan(exact) ? std::isnan(y[i])
                                         : y[i] == exact || (std::isfinite(exact) &&
                                                             std::abs(y[i] - exact) <= tolerance);
    ASSERT_TRUE(right) << fmt::format("{}({}) is {}, not {}", function.name, x[i], y[i], exact);
  }
}

template <typename T>
void check_all(bool fast) {
  const std::string ptx =
      compile(source_for(sizeof(T) == 4),
              fast ? std::vector<std::string>{"--use_fast_math"} : std::vector<std::string>());
  for (const bool portable : {false, true}) {
    const Module module(ptx, {.portable = portable});
    for (const Function& function : kFunctions) check_function<T>(module, function, fast);
  }
}

TEST(Maths, Float) { check_all<float>(false); }
TEST(Maths, FastFloat) { check_all<float>(true); }
TEST(Maths, Double) { check_all<double>(false); }
TEST(Maths, FastDouble) { check_all<double>(true); }

}  // namespace
}  // namespace tctune::emulator::testing
