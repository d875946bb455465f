#include "tuner/measure/cuda/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace tctune::measure::cuda {
namespace {

constexpr size_t kFewestForOpinion = 3;
constexpr size_t kFewestForInterval = 6;
constexpr size_t kFewestForPrecision = 15;
constexpr size_t kMostSamples = 300;
constexpr double kWidestInterval = 0.02;
constexpr double kSoftBudgetUs = 0.5e6;  // once there are a few samples
constexpr double kHardBudgetUs = 2e6;

// How many samples the interval leaves out at each end. The number that fall below the true median
// is binomial, like the heads of as many coins.
size_t samples_outside(size_t count) {
  const auto coins = static_cast<double>(count);
  double log_chance = -coins * std::log(2.0);
  double tail = std::exp(log_chance);
  size_t outside = 0;
  for (double heads = 1; heads <= coins; ++heads, ++outside) {
    log_chance += std::log((coins - heads + 1) / heads);
    tail += std::exp(log_chance);
    if (tail > 0.025) break;
  }
  return outside;
}

// Until the interval means something, only a wide margin counts.
bool is_clear_loser(size_t count, const Median& median, double incumbent) {
  if (count < kFewestForOpinion) return false;
  const double margin = count < kFewestForInterval ? 1.5 : 1.1;
  return median.low > incumbent * margin + kTimerResolutionUs;
}

}  // namespace

Median median_of(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::sort(sorted.begin(), sorted.end());
  const size_t last = sorted.size() - 1;
  const size_t outside = samples_outside(sorted.size());
  return {.value = std::midpoint(sorted[last / 2], sorted[(last + 1) / 2]),
          .low = sorted[outside],
          .high = sorted[last - outside]};
}

Verdict judge(std::span<const double> samples, std::optional<double> incumbent) {
  const size_t count = samples.size();
  if (count == 0) return Verdict::kContinue;
  const Median median = median_of(samples);
  if (incumbent && is_clear_loser(count, median, *incumbent)) return Verdict::kClearLoser;
  const double widest = std::max(kWidestInterval * median.value, kTimerResolutionUs);
  if (count >= kFewestForPrecision && median.high - median.low <= widest) return Verdict::kPrecise;
  const double spent = std::accumulate(samples.begin(), samples.end(), 0.0);
  const double budget = count < kFewestForInterval ? kHardBudgetUs : kSoftBudgetUs;
  return count >= kMostSamples || spent >= budget ? Verdict::kBudgetSpent : Verdict::kContinue;
}

}  // namespace tctune::measure::cuda
