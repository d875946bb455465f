#include "tuner/measure/cuda/sampling.h"

#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <random>
#include <vector>

namespace tctune::measure::cuda {
namespace {

struct Ending {
  Verdict verdict;
  size_t samples;
  bool operator==(const Ending&) const = default;
};

Ending sample_until_done(const std::function<double(size_t)>& next,
                         std::optional<double> incumbent = {}) {
  std::vector<double> samples;
  while (judge(samples, incumbent) == Verdict::kContinue) samples.push_back(next(samples.size()));
  return {judge(samples, incumbent), samples.size()};
}

Ending steady(double time, std::optional<double> incumbent = {}) {
  return sample_until_done([&](size_t) { return time; }, incumbent);
}

// With samples 1 to n, the ends are the ranks that tables of the sign test give.
TEST(MedianInterval, HasTheRanksOfTheBinomial) {
  const int rows[][3] = {{1, 1, 1}, {5, 1, 5},   {6, 1, 6},   {8, 1, 8},
                         {9, 2, 8}, {15, 4, 12}, {20, 6, 15}, {100, 40, 61}};
  for (const auto& [count, low, high] : rows) {
    std::vector<double> samples(count);
    std::iota(samples.rbegin(), samples.rend(), 1);
    const Median median = median_of(samples);
    EXPECT_EQ(median.value, (count + 1) / 2.0);
    EXPECT_EQ(median.low, low) << count;
    EXPECT_EQ(median.high, high) << count;
  }
}

TEST(MedianInterval, CoversTheTrueMedianOfASkewedDistribution) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> times(0, 1);
  int covered = 0;
  for (int round = 0; round < 1000; ++round) {
    std::vector<double> samples(30);
    for (double& sample : samples) sample = times(random);
    const Median median = median_of(samples);
    covered += median.low <= 1 && 1 <= median.high;
  }
  EXPECT_GE(covered, 940);
  EXPECT_LE(covered, 975);
}

TEST(StoppingRule, AQuietKernelNeedsFewSamplesDespiteOutliersOrACoarseTimer) {
  EXPECT_EQ(steady(100), (Ending{Verdict::kPrecise, 15}));
  EXPECT_EQ(sample_until_done([](size_t index) { return index % 7 == 0 ? 900 : 100; }),
            (Ending{Verdict::kPrecise, 15}));
  EXPECT_EQ(sample_until_done([](size_t index) { return index % 2 == 0 ? 3.0 : 3.5; }),
            (Ending{Verdict::kPrecise, 15}));
}

TEST(StoppingRule, NoiseTakesMoreSamplesUpToALimit) {
  std::mt19937 random(2);
  std::normal_distribution<double> times(100, 4);
  const Ending noisy = sample_until_done([&](size_t) { return times(random); });
  EXPECT_EQ(noisy.verdict, Verdict::kPrecise);
  EXPECT_GT(noisy.samples, 30);
  EXPECT_EQ(sample_until_done([](size_t index) { return index % 2 == 0 ? 100 : 200; }),
            (Ending{Verdict::kBudgetSpent, 300}));
}

TEST(StoppingRule, ALoserStopsTheSoonerTheWorseItIs) {
  EXPECT_EQ(steady(200, 100), (Ending{Verdict::kClearLoser, 3}));
  EXPECT_EQ(steady(120, 100), (Ending{Verdict::kClearLoser, 6}));
  EXPECT_EQ(steady(105, 100), (Ending{Verdict::kPrecise, 15}));
}

TEST(StoppingRule, ASlowStartDoesNotMakeALoser) {
  EXPECT_EQ(sample_until_done([](size_t index) { return index < 2 ? 500 : 90; }, 100),
            (Ending{Verdict::kPrecise, 15}));
}

TEST(StoppingRule, ASlowKernelIsBoundedInTime) {
  EXPECT_EQ(steady(1e5), (Ending{Verdict::kBudgetSpent, 6}));
  EXPECT_EQ(steady(1e6), (Ending{Verdict::kBudgetSpent, 2}));
  EXPECT_EQ(steady(5e6), (Ending{Verdict::kBudgetSpent, 1}));
}

}  // namespace
}  // namespace tctune::measure::cuda
