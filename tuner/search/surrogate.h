#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tuner/search/gaussian_process.h"

namespace tctune::search {

// A result, encoded.
struct Observation {
  Levels levels;
  std::optional<double> time;
};

// Says what is to be gained by trying a point, from a job's results and those of related problems.
// Its work is bounded however many there are. The encoding must outlive it.
class Surrogate {
 public:
  explicit Surrogate(const Encoding& encoding) : encoding_(encoding) {}

  // Makes what a related problem's results predict a trait of every point. The job's own results
  // then decide how far to believe it, if at all. Call it before the first update, at most
  // kMostHistories times, with at least one time among the results.
  void study(std::span<const Observation> history);

  // Learns from results, which only grow and hold at least one time.
  void update(std::span<const Observation> results, std::span<const Levels> running);

  // For each point, how far below the best cost a trial is expected to get. After an update.
  std::vector<double> expected_gains(std::span<const Levels> points);

  // A gain as a share of the best time.
  double share_of_time(double gain) const { return gain * time_per_cost_; }

 private:
  Input input_of(const Levels& levels);
  bool drop_misleading_history(const Evidence& evidence);
  void fit(Hyperparameters& hyperparameters, Evidence evidence, size_t steps) const;

  const Encoding& encoding_;
  std::vector<std::unique_ptr<GaussianProcess>> histories_;
  Hyperparameters hyperparameters_;
  std::map<size_t, Input> inputs_;  // by result, since asking the histories takes time
  size_t fitted_results_ = 0;
  std::unique_ptr<GaussianProcess> process_;
  double cost_to_beat_ = 0;
  double time_per_cost_ = 1;  // among the fastest results
};

// The positions of the results with a time, fastest first, and the earlier of equals first.
std::vector<size_t> fastest_first(std::span<const Observation> results);

}  // namespace tctune::search
