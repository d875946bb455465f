#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "tests/support/workloads.h"
#include "tests/tuner/reference/harness.h"

namespace tctune::reference {
namespace {

using lang::Numerics;
using ::testing::Each;
using ::testing::Gt;
using ::testing::Lt;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A way for a kernel to add its terms, which arrive unrounded as those of an fma do.
using Summation = std::function<double(std::span<const double>)>;

double in_order(std::span<const double> terms) {
  float sum = 0;
  for (const double term : terms) sum += static_cast<float>(term);
  return sum;
}

double fused_in_reverse(std::span<const double> terms) {
  float sum = 0;
  for (size_t k = terms.size(); k-- > 0;) sum = static_cast<float>(sum + terms[k]);
  return sum;
}

double pairwise(std::span<const double> terms) {
  if (terms.size() == 1) return static_cast<float>(terms[0]);
  const size_t half = terms.size() / 2;
  return static_cast<float>(pairwise(terms.first(half)) + pairwise(terms.subspan(half)));
}

double by_lanes(std::span<const double> terms) {
  std::array<float, 32> lanes{};
  for (size_t k = 0; k < terms.size(); ++k) lanes[k % 32] += static_cast<float>(terms[k]);
  return std::accumulate(lanes.begin(), lanes.end(), 0.0F);
}

double truncating(std::span<const double> terms) {
  double sum = 0;
  for (const double term : terms) {
    sum = std::bit_cast<double>(std::bit_cast<uint64_t>(sum + term) >> 29 << 29);
  }
  return sum;
}

double in_half_precision(std::span<const double> terms) {
  float sum = 0;
  for (const double term : terms) sum = from_float16(to_float16(static_cast<float>(sum + term)));
  return sum;
}

double without_the_last(std::span<const double> terms) {
  return in_order(terms.first(terms.size() - 1));
}

const std::vector<Summation> kRightOrders = {in_order, fused_in_reverse, pairwise, by_lanes};

double as_is(double value) { return value; }
double to_tf32(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) >> 42 << 42);
}

Values multiply(const Harness& harness, const Summation& sum, double (*operand)(double) = as_is) {
  const Values a = harness.get("A");
  const Values b = harness.get("B");
  Values terms(harness.tensor("A").shape[1]);
  const size_t columns = b.size() / terms.size();
  Values c(a.size() / terms.size() * columns);
  for (size_t at = 0; at < c.size(); ++at) {
    for (size_t k = 0; k < terms.size(); ++k) {
      terms[k] =
          operand(a[at / columns * terms.size() + k]) * operand(b[k * columns + at % columns]);
    }
    c[at] = sum(terms);
  }
  return c;
}

Values map_values(Values values, const std::function<double(double)>& function) {
  std::ranges::transform(values, values.begin(), function);
  return values;
}

Values sum_rows(const Values& terms, size_t length, const Summation& sum) {
  Values sums;
  for (size_t first = 0; first < terms.size(); first += length)
    sums.push_back(sum({&terms[first], length}));
  return sums;
}

#define EXPECT_ACCEPTED(comparison) EXPECT_EQ((comparison).message, "")
#define EXPECT_REJECTED(comparison) EXPECT_FALSE((comparison).matches())

// Plain loops and packed contractions bound their errors in different ways.
class MatmulTolerance : public ::testing::TestWithParam<bool> {
 protected:
  static Harness matmul(const std::string& name, int64_t depth,
                        Numerics numerics = Numerics::kStrict) {
    return {testing::workload(name).source,
            {{"M", 9}, {"K", depth}, {"N", 10}},
            numerics,
            GetParam() ? kAlwaysSchedule : Options{}};
  }
};

TEST_P(MatmulTolerance, AcceptsAnyOrderAndNothingLess) {
  Harness harness = matmul("matmul", 1000);
  for (const Pass pass : kPasses) {
    harness.generate(pass);
    harness.expect();
    for (const Summation& order : kRightOrders)
      EXPECT_ACCEPTED(harness.judge("C", multiply(harness, order)));
    EXPECT_REJECTED(harness.judge("C", multiply(harness, without_the_last)));
    if (pass == Pass::kSmallIntegers) {
      EXPECT_THAT(harness.tolerances("C"), Each(0));
    } else {
      EXPECT_REJECTED(harness.judge("C", multiply(harness, in_half_precision)));
      EXPECT_REJECTED(harness.judge("C", multiply(harness, in_order, to_tf32)));
    }
  }
}

TEST_P(MatmulTolerance, AllowsTf32WhenAsked) {
  Harness harness = matmul("matmul", 1000, Numerics::kTf32);
  for (const Pass pass : kPasses) {
    harness.generate(pass);
    harness.expect();
    EXPECT_ACCEPTED(harness.judge("C", multiply(harness, truncating, to_tf32)));
    EXPECT_REJECTED(harness.judge("C", multiply(harness, without_the_last)));
  }
  EXPECT_THAT(harness.tolerances("C"), Each(0));
}

TEST_P(MatmulTolerance, SeesALostTermThroughHalfPrecision) {
  Harness harness = matmul("matmul_half", 16384);
  harness.generate(Pass::kRandom);
  harness.expect();
  EXPECT_ACCEPTED(harness.judge("C", multiply(harness, truncating)));
  EXPECT_REJECTED(harness.judge("C", multiply(harness, in_half_precision)));
  harness.generate(Pass::kSmallIntegers);
  harness.expect();
  EXPECT_ACCEPTED(harness.judge("C", multiply(harness, truncating)));
  EXPECT_GT(harness.judge("C", multiply(harness, without_the_last)).mismatches, 80);
}

INSTANTIATE_TEST_SUITE_P(Scheduled, MatmulTolerance, ::testing::Bool());

TEST(Tolerance, OfMillionsOfTerms) {
  Harness harness(R"(def f(float(N) x) -> (sum, mean, squares, tenths) {
      sum +=! x(i)  mean +=! x(i) / N  squares +=! x(i) * x(i)  tenths +=! x(i) < 9 ? 0.1 : 0 })",
                  {{"N", 3'000'000}});
  const std::map<std::string, std::function<double(double)>> terms = {
      {"sum", as_is},
      {"mean", [](double x) { return x / 3e6; }},
      {"squares", [](double x) { return x * x; }},
      {"tenths", [](double x) { return x < 9 ? 0.1 : 0; }}};
  for (const Pass pass : kPasses) {
    harness.generate(pass);
    harness.expect();
    const Values x = harness.get("x");
    for (const auto& [name, term] : terms) {
      const Values all = map_values(x, term);
      EXPECT_ACCEPTED(harness.judge(name, {in_order(all)}));
      if (pass == Pass::kSmallIntegers && (name == "sum" || name == "squares")) {
        EXPECT_REJECTED(harness.judge(name, {without_the_last(all)})) << name;
      }
    }
    EXPECT_THAT(harness.tolerances("sum"), Each(Lt(4)));
  }
}

TEST(Tolerance, SeesALostTermInALongMeanAndVariance) {
  constexpr int kLength = 12000;
  Harness harness(testing::workload("moments").source, {{"R", 8}, {"C", kLength}});
  harness.generate(Pass::kSmallIntegers);
  harness.expect();
  const Values x = harness.get("X");
  const Values shares = map_values(x, [](double value) { return value / kLength; });
  EXPECT_EQ(harness.judge("Mean", sum_rows(shares, kLength, without_the_last)).mismatches, 8);
  Values squares(x.size());
  for (const Summation& order : kRightOrders) {
    const Values means = sum_rows(shares, kLength, order);
    for (size_t at = 0; at < x.size(); ++at) {
      const auto deviation = static_cast<float>(x[at] - means[at / kLength]);
      squares[at] = deviation * deviation / kLength;
    }
    EXPECT_ACCEPTED(harness.judge("Mean", means));
    EXPECT_ACCEPTED(harness.judge("Variance", sum_rows(squares, kLength, order)));
  }
  // The tolerance hides an ordinary term, so with enough rows an outlier must stand at any place.
  *std::ranges::max_element(squares) = 0;
  EXPECT_REJECTED(harness.judge("Variance", sum_rows(squares, kLength, in_order)));
}

TEST(Tolerance, CoversTermsThatCancelByPosition) {
  Harness harness("def f(float(N) x) -> (y) { y +=! i < N / 2 ? 0.1 : -0.3 where exists x(i) }",
                  {{"N", 200000}});
  harness.expect();
  Values terms(200000, -0.3F);
  std::fill_n(terms.begin(), 100000, 0.1F);
  for (const Summation& order : kRightOrders) EXPECT_ACCEPTED(harness.judge("y", {order(terms)}));
}

TEST(Tolerance, IsCarriedThroughASoftmax) {
  constexpr int kLength = 500;
  Harness harness(testing::workload("softmax").source, {{"R", 20}, {"C", kLength}});
  for (const Pass pass : kPasses) {
    harness.generate(pass);
    harness.expect();
    EXPECT_THAT(harness.tolerances("Peak"), Each(0));
    const auto softmax = [x = harness.get("X"),
                          peaks = harness.get("Peak")](const Summation& order) {
      Values y(x.size());
      for (size_t at = 0; at < y.size(); ++at)
        y[at] = std::exp(static_cast<float>(x[at] - peaks[at / kLength]));
      const Values norms = sum_rows(y, kLength, order);
      for (size_t at = 0; at < y.size(); ++at) y[at] /= norms[at / kLength];
      return y;
    };
    for (const Summation& order : kRightOrders) EXPECT_ACCEPTED(harness.judge("Y", softmax(order)));
    EXPECT_REJECTED(harness.judge("Y", softmax(without_the_last)));
  }
}

TEST(Tolerance, AllowsFmaUnderCancellation) {
  Harness harness("def f(float(N) x) -> (y) { y(i) = x(i) * x(i) - x(i) * x(i) }", {{"N", 200}});
  harness.generate(Pass::kRandom);
  harness.expect();
  EXPECT_ACCEPTED(harness.judge("y", map_values(harness.get("x"), [](double x) {
                                  return x * x - static_cast<float>(x * x);
                                })));
  EXPECT_THAT(harness.tolerances("y"), Each(Lt(1e-6)));
}

TEST(Tolerance, AllowsATemporaryInHigherPrecisionButNotAMissingCast) {
  Harness harness(R"(def f(float(N) x) -> (fused, cast) {
      t(i) = half(x(i))  fused(i) = float(t(i)) - x(i)  cast(i) = float(half(x(i))) - x(i) })",
                  {{"N", 200}});
  harness.generate(Pass::kRandom);
  harness.expect();
  EXPECT_THAT(harness.tolerances("t"), Each(0));
  EXPECT_ACCEPTED(harness.judge("t", harness.get("x")));
  EXPECT_ACCEPTED(harness.judge("fused", Values(200, 0)));
  EXPECT_REJECTED(harness.judge("cast", Values(200, 0)));
  harness.generate(Pass::kSmallIntegers);
  harness.expect();
  EXPECT_THAT(harness.tolerances("fused"), Each(0));
}

TEST(Tolerance, LetsAnEdgeGoEitherWay) {
  Harness harness(R"(def f(float(2) x, float(9) table) -> (less, step, whole, picked, both, count) {
      t(i) = exp(x(i)) * 3
      less(i) = t(i) < 3 ? 10.0 : 20.0
      step(i) = floor(t(i))
      whole(i) = int32(t(i)) + 1
      picked(i) = table(int32(t(i)))
      both(i) = t(i) < 3 && x(i) > 0
      count +=! int32(t(i) >= 3) })",
                  {});
  harness.set("x", {0, 0.5});
  harness.set("table", {0, 10, 20, 30, 40, 50, 60, 70, 80});
  harness.expect();
  const std::vector<std::tuple<std::string, Values, Values>> cases = {
      {"less", {10, 20}, {20, 10}},   {"step", {2, 4}, {3, 5}}, {"whole", {3, 5}, {4, 4}},
      {"picked", {20, 40}, {30, 50}}, {"both", {0, 0}, {1, 0}}, {"count", {1}, {0}}};
  for (const auto& [name, right, wrong] : cases) {
    EXPECT_ACCEPTED(harness.judge(name, right));
    EXPECT_REJECTED(harness.judge(name, wrong)) << name;
  }
}

TEST(Tolerance, IsUnboundedAtPolesOnly) {
  Harness harness(R"(def f(float(2) x) -> (y) {
      y(r, i) = r == 0 ? 1 / t : r == 1 ? rsqrt(t) : r == 2 ? log(t) : r == 3 ? tan(t + 1.5707964) : tgamma(t - 1)
        where r in 0:5, t = exp(x(i)) - 1 })",
                  {});
  harness.set("x", {0, 0.5});
  harness.expect();
  const Values tolerances = harness.tolerances("y");
  for (size_t row = 0; row < 5; ++row) {
    EXPECT_EQ(tolerances[2 * row], kInfinity) << row;
    EXPECT_LT(tolerances[2 * row + 1], 1e-4) << row;
  }
}

TEST(Tolerance, StaysTightBesideInfinities) {
  Harness harness(R"(def f(float(4) x) -> (masked, y, root) {
      masked(i) = i < 2 ? x(i) * 0.3 : -1.0 / 0.0
      peak max=! masked(i)
      y(i) = exp(masked(i) - peak)
      root(i) = sqrt(x(i) * 0.3) })",
                  {});
  harness.set("x", {0.7, -0.9, 2, 3});
  harness.expect();
  EXPECT_THAT(harness.tolerances("y"), Each(Lt(1e-6)));
  Values masked = harness.get("masked");
  EXPECT_ACCEPTED(harness.judge("masked", masked));
  masked[3] = kInfinity;
  EXPECT_REJECTED(harness.judge("masked", masked));
  Values root = harness.get("root");
  root[1] = -kNan;
  EXPECT_ACCEPTED(harness.judge("root", root));
  root[1] = 0;
  EXPECT_REJECTED(harness.judge("root", root));
}

TEST(Tolerance, AllowsApproximationsOnlyWhenFast) {
  for (const Numerics numerics : {Numerics::kTf32, Numerics::kFast}) {
    Harness harness(R"(def f(float(1) x) -> (wave, tiny, curve) {
        wave(i) = sin(x(i))  tiny(i) = x(i) * 1e-37  curve(i) = tanh(x(i)) })",
                    {}, numerics);
    harness.set("x", {0.001});
    harness.expect();
    const bool fast = numerics == Numerics::kFast;
    EXPECT_ACCEPTED(harness.judge("wave", {std::sin(0.001) * (1 + 0x1p-22)}));
    EXPECT_EQ(harness.judge("wave", {std::sin(0.001) + 3e-7}).matches(), fast);
    EXPECT_EQ(harness.judge("tiny", {0}).matches(), fast);
    EXPECT_EQ(harness.judge("curve", {0.0010004}).matches(), fast);
    EXPECT_REJECTED(harness.judge("curve", {0.00101}));
  }
}

TEST(Tolerance, FollowsTheType) {
  Harness harness(R"(def f(double(R,C) x, int64(R,C) n) -> (y, total, least) {
      y(r) +=! exp(x(r,c)) * 0.1  total(r) +=! n(r,c) * n(r,c)  least(r) min=! x(r,c) })",
                  {{"R", 4}, {"C", 100}});
  harness.generate(Pass::kRandom);
  harness.expect();
  const Values terms = map_values(harness.get("x"), [](double x) { return std::exp(x) * 0.1F; });
  EXPECT_ACCEPTED(harness.judge("y", sum_rows(terms, 100, [](auto row) {
                                  return std::accumulate(row.rbegin(), row.rend(), 0.0);
                                })));
  EXPECT_THAT(harness.tolerances("y"), Each(Lt(1e-12)));
  EXPECT_THAT(harness.tolerances("total"), Each(0));
  EXPECT_THAT(harness.tolerances("least"), Each(0));
}

TEST(Tolerance, OfALongProduct) {
  constexpr int kLength = 5000;
  Harness harness("def f(float(R,C) x) -> (y) { y(r) *=! x(r,c) }", {{"R", 16}, {"C", kLength}});
  const auto product = [](std::span<const double> factors) {
    return std::accumulate(factors.begin(), factors.end(), 1.0F, std::multiplies<float>());
  };
  for (const Pass pass : kPasses) {
    harness.generate(pass);
    harness.expect();
    const Values x = harness.get("x");
    EXPECT_THAT(map_values(harness.get("y"), [](double y) { return std::abs(y); }), Each(Gt(0.1)));
    EXPECT_ACCEPTED(harness.judge("y", sum_rows(x, kLength, product)));
    EXPECT_REJECTED(harness.judge(
        "y", sum_rows(x, kLength, [&](auto row) { return product(row.subspan(1)); })));
  }
  EXPECT_THAT(harness.tolerances("y"), Each(0));
}

TEST(EqualStatements, ShareNeitherValuesNorErrors) {
  Harness harness(
      "def f(float(N) a, float(N) b) -> (p, q, r, s) { p(i) = exp(a(i)) q(i) = exp(b(i)) "
      "r(i) = exp(p(i)) s(i) = exp(q(i)) }",
      {{"N", 1}});
  const auto exp = [](double x) { return static_cast<float>(std::exp(x)); };
  harness.set("a", {1});
  harness.set("b", {exp(1)});
  harness.expect();
  EXPECT_EQ(harness.get("q"), Values{exp(exp(1))});
  EXPECT_EQ(harness.get("r"), harness.get("q"));
  EXPECT_EQ(harness.get("s"), Values{exp(exp(exp(1)))});
  // Only r and s have arguments that may be off.
  EXPECT_GT(harness.tolerances("r")[0], 2 * harness.tolerances("q")[0]);
  EXPECT_GT(harness.tolerances("s")[0], harness.get("s")[0] * harness.tolerances("q")[0]);
}

}  // namespace
}  // namespace tctune::reference
