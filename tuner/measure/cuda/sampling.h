#pragma once

#include <optional>
#include <span>

// The arithmetic of timing. It sees only numbers, all in microseconds.
namespace tctune::measure::cuda {

// What CUDA's events can tell apart.
inline constexpr double kTimerResolutionUs = 0.5;

struct Median {
  double value = 0;
  // Two of the samples, which hold the true median between them at least 95% of the time whatever
  // the distribution. Fewer than six cannot promise that, and give their whole range.
  double low = 0;
  double high = 0;
};

// `samples` is not empty.
Median median_of(std::span<const double> samples);

enum class Verdict {
  kContinue,
  kPrecise,      // the interval is within 2% of the median, or within the timer's resolution
  kClearLoser,   // more samples would not bring it level with the incumbent
  kBudgetSpent,  // the kernel is too slow or too noisy to sample further
};

Verdict judge(std::span<const double> samples, std::optional<double> incumbent);

}  // namespace tctune::measure::cuda
