#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "tests/support/workloads.h"
#include "tests/tuner/reference/harness.h"

namespace tctune::reference {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;
using ::testing::Optional;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

std::set<double> distinct(const Values& values) { return {values.begin(), values.end()}; }

std::set<double> integers(int low, int high) {
  std::set<double> all;
  for (int value = low; value <= high; ++value) all.insert(value);
  return all;
}

TEST(Inputs, FollowTheSeedAndDifferBetweenTensors) {
  Harness harness(testing::workload("axpy").source, {{"N", 100}});
  for (const Pass pass : kPasses) {
    harness.generate(pass, 7);
    const Values first = harness.get("X");
    EXPECT_NE(harness.get("Y"), first);
    harness.generate(pass, 8);
    EXPECT_NE(harness.get("X"), first);
    harness.generate(pass, 7);
    EXPECT_EQ(harness.get("X"), first);
  }
}

TEST(Inputs, AreNeverAllZero) {
  Harness harness("def f(bool a, int8 b, half c) -> (y) { y = a ? b * c : 0 }", {});
  for (uint64_t seed = 0; seed < 100; ++seed) {
    harness.generate(kPasses[seed % 2], seed);
    ASSERT_NE(harness.get("a")[0] * harness.get("b")[0] * harness.get("c")[0], 0) << seed;
  }
}

TEST(Inputs, CoverTheDimensionsThatTheyIndex) {
  Harness harness(R"(
    def f(float(30) table, int32(N) plain, uint8(N) shifted, int64(N) outer, int16(7) inner,
          int32(N) carried, float(N) place, int32(N) label) -> (y, z) {
      t(i) = carried(i) * 2
      y(i, k) = table(plain(i)) + table(shifted(i) + k + 3) + table(inner(outer(i))) + table(t(i)) +
                table(int32(place(i) * 30)) where k in 0:4
      z(i, k) = label(i) == k where k in 0:12
    })",
                  {{"N", 1000}});
  for (const Pass pass : kPasses) {
    harness.generate(pass);
    EXPECT_EQ(distinct(harness.get("plain")), integers(0, 29));
    EXPECT_EQ(distinct(harness.get("shifted")), integers(0, 23));
    EXPECT_EQ(distinct(harness.get("outer")), integers(0, 6));
    EXPECT_THAT(harness.get("inner"), Each(AllOf(Ge(0), Le(29))));
    EXPECT_EQ(distinct(harness.get("carried")), integers(0, 14));
    EXPECT_THAT(harness.get("place"), Each(AllOf(Ge(0), Le(1))));
    EXPECT_EQ(distinct(harness.get("label")), integers(0, 11));
  }
}

TEST(Inputs, KeepResultsFinite) {
  Harness harness(R"(
    def f(float(N) a, float(N) b, float(N) c, float(N) d, float(N) e, half(N, K) w, float(N, K) g) -> (y, z, p) {
      t(i) = a(i) * 3
      y(i) = log(t(i)) + asin(b(i)) + acosh(c(i)) + sqrt(1 - d(i) * d(i)) + sqrt(e(i) * e(i))
      s(i) +=! float(w(i, k)) * float(w(0, k))
      z(i) = exp(s(i))
      p(i) *=! 1 + g(i, k)
    })",
                  {{"N", 50}, {"K", 3000}});
  for (const Pass pass : kPasses) {
    harness.generate(pass);
    harness.expect();
    EXPECT_THAT(harness.get("y"), Each(AllOf(Ge(-100), Le(100))));
    EXPECT_THAT(harness.get("p"), Each(AllOf(Ge(0.1), Le(10))));
    EXPECT_LT(std::ranges::min(harness.get("e")), 0);
    EXPECT_EQ(weak_check_warning(harness.tensor("z"), harness.expected("z")), std::nullopt);
  }
}

TEST(Inputs, IntegersShrinkAsSumsGrow) {
  const auto values_of = [](const char* type, int64_t depth) {
    Harness harness(std::string("def f(") + type + "(2, K) x) -> (y) { y(r) +=! x(r, k) }",
                    {{"K", depth}});
    harness.generate(Pass::kSmallIntegers);
    return distinct(harness.get("x"));
  };
  EXPECT_EQ(values_of("float", 20000), (std::set<double>{-4, -3, -2, -1, 1, 2, 3, 4}));
  EXPECT_EQ(values_of("bfloat16", 20000), (std::set<double>{-1, 1}));
}

TEST(Inputs, IntegersUseTheirWholeWidth) {
  Harness harness("def f(int64(N) x) -> (y) { y(i) = x(i) }", {{"N", 1000}});
  harness.generate(Pass::kRandom);
  EXPECT_GT(std::ranges::max(harness.get("x")), 0x1p60);
  EXPECT_LT(std::ranges::min(harness.get("x")), -0x1p60);
}

class Compare : public ::testing::Test {
 protected:
  Expected expected() const {
    return {std::as_bytes(std::span(values_)), std::as_bytes(std::span(tolerances_))};
  }

  Comparison of(const std::vector<float>& got, int64_t first = 0) const {
    return compare(tensor_, expected(), std::as_bytes(std::span(got)), first);
  }

  lang::Tensor tensor_{.name = "Y", .role = lang::Role::kOutput, .shape = {2, 3}};
  std::vector<float> values_ = {0, kNan, kInfinity, 4, 5, 6};
  std::vector<float> tolerances_ = {0, 0, 0, kInfinity, 0.5, 2};
};

TEST_F(Compare, GivesTheWorstShareOfTolerance) {
  const Comparison comparison = of({-0.0F, -kNan, kInfinity, kNan, 5.25, 6.5});
  EXPECT_TRUE(comparison.matches());
  EXPECT_EQ(comparison.worst_share, 0.5);
}

TEST_F(Compare, NamesTheWorstElementOfARange) {
  const Comparison comparison = of({7, 9}, 4);
  EXPECT_EQ(comparison.worst_share, 4);
  EXPECT_EQ(comparison.message,
            "Y(1, 1) is 7, expected 5 with tolerance 0.5 (2 of 2 elements differ)");
}

TEST_F(Compare, AllowsNothingAroundExactOrNonFiniteValues) {
  EXPECT_EQ(of({1e-40F, 1, 3e38F, 4, kNan, kInfinity}).mismatches, 5);
  EXPECT_EQ(of({1e-40F}).worst_share, kInfinity);
}

TEST_F(Compare, TellsLargeIntegersApart) {
  tensor_ = {.name = "n", .role = lang::Role::kOutput, .type = ScalarType::kInt64};
  const std::array<int64_t, 2> pair = {int64_t{1} << 62, (int64_t{1} << 62) + 1};
  const auto bytes = std::as_bytes(std::span(pair));
  EXPECT_THAT(
      compare(tensor_, {bytes.first(8), expected().tolerances.first(4)}, bytes.last(8)).message,
      HasSubstr("n() is 4611686018427387905, expected 4611686018427387904"));
}

TEST_F(Compare, RefusesARangePastTheEnd) { EXPECT_THROW(of({1, 2}, 5), std::invalid_argument); }

TEST_F(Compare, WarnsOfAWeakCheck) {
  EXPECT_EQ(weak_check_warning(tensor_, expected()), std::nullopt);
  values_[5] = kNan;
  EXPECT_THAT(weak_check_warning(tensor_, expected()),
              Optional(HasSubstr("50% of its values are infinite or NaN")));
}

TEST_F(Compare, WarnsOfWideTolerancesButNotOfMaskedZeros) {
  values_ = {0, 0, 0, 0, 0.5, 1};
  tolerances_.assign(6, 1e-30F);
  EXPECT_EQ(weak_check_warning(tensor_, expected()), std::nullopt);
  tolerances_.assign(6, 2);
  EXPECT_THAT(weak_check_warning(tensor_, expected()),
              Optional(HasSubstr("100% of its values are no larger than their rounding error")));
}

TEST(Inputs, GiveEveryExampleASoundCheck) {
  for (const testing::Workload& workload : testing::workloads()) {
    Harness harness(workload.source, workload.check.sizes);
    harness.generate(Pass::kRandom);
    harness.expect();
    for (const auto& [name, output] : workload.check.outputs) {
      EXPECT_EQ(weak_check_warning(harness.tensor(name), harness.expected(name)), std::nullopt)
          << workload.name;
    }
  }
}

}  // namespace
}  // namespace tctune::reference
