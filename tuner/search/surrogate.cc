#include "tuner/search/surrogate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

namespace tctune::search {
namespace {

// A Gaussian process takes cubic time, so it sees no more results than this.
constexpr size_t kMostResults = 224;
// Steps of the hyperparameters. Once there are many results, one more moves them little.
constexpr size_t kMostSteps = 30;
constexpr size_t kEarlySteps = 2;
constexpr size_t kEarlyResults = 60;

constexpr double kFailureCost = 1;
// A history is likely to point the right way, but a few results can overturn that.
constexpr Trend kHistoryTrend = {.slope = 0.5, .spread = 0.7};
// From this many times on, a history that points the wrong way is dropped.
constexpr size_t kTimesToJudge = 8;
// Real times have cliffs, so a smooth model is surer of itself than it should be.
constexpr double kDoubt = 1.4;

// Turns times into costs from 0 to 1, by two warps of log time: the share of the best speed that is
// lost, and the rank. Both keep the slow points from drowning the differences among the fast ones.
class Warp {
 public:
  explicit Warp(std::vector<double> times) : times_(std::move(times)) { std::ranges::sort(times_); }

  double cost(double time) const {
    const double rank = std::ranges::lower_bound(times_, time) - times_.begin();
    return 0.5 * loss(time) + 0.4 * rank / times_.size();
  }

  double time_per_cost() const {
    const double time = times_[times_.size() / 4];
    return time == times_[0] ? 0 : loss(time) / cost(time);
  }

 private:
  double loss(double time) const { return time == times_[0] ? 0 : 1 - times_[0] / time; }

  std::vector<double> times_;
};

// Half are the fastest, a quarter are the latest, and the rest are spread over the others.
std::vector<size_t> most_telling(std::span<const Observation> results) {
  std::vector<bool> kept(results.size(), results.size() <= kMostResults);
  if (results.size() > kMostResults) {
    const std::vector<size_t> ranking = fastest_first(results);
    for (size_t rank = 0; rank < std::min(ranking.size(), kMostResults / 2); ++rank)
      kept[ranking[rank]] = true;
    std::fill(kept.end() - kMostResults / 4, kept.end(), true);
    std::vector<size_t> others;
    for (size_t position = 0; position < kept.size(); ++position) {
      if (!kept[position]) others.push_back(position);
    }
    const size_t room = kMostResults - (kept.size() - others.size());
    for (size_t place = 0; place < room; ++place) kept[others[place * others.size() / room]] = true;
  }
  std::vector<size_t> positions;
  for (size_t position = 0; position < kept.size(); ++position) {
    if (kept[position]) positions.push_back(position);
  }
  return positions;
}

struct Digest {
  Evidence evidence;
  double time_per_cost;
};

Digest digest(std::span<const Observation> results, const std::function<Input(size_t)>& input_at) {
  std::vector<size_t> positions = most_telling(results);
  std::stable_partition(positions.begin(), positions.end(),
                        [&](size_t position) { return results[position].time.has_value(); });
  Evidence evidence = {.trends = {Trend()}};  // bulk has none
  for (const size_t position : positions) {
    evidence.inputs.push_back(input_at(position));
    if (const std::optional<double> time = results[position].time) evidence.costs.push_back(*time);
  }
  evidence.failures = positions.size() - evidence.costs.size();
  const Warp warp(evidence.costs);
  for (double& cost : evidence.costs) cost = warp.cost(cost);
  return {std::move(evidence), warp.time_per_cost()};
}

Input plain_input(const Encoding& encoding, const Levels& levels) {
  return {levels, {static_cast<float>(encoding.bulk(levels))}};
}

// The mean number of choices that a point has, leaving out those that never had a second value.
double choices_per_point(const Encoding& encoding, std::span<const Input> inputs) {
  double count = 0;
  for (const Input& input : inputs) {
    for (size_t choice = 0; choice < input.levels.size(); ++choice)
      count += input.levels[choice] != 0 && encoding.level_count(choice) > 2 ? 1 : 0;
  }
  return std::max(1.0, count / inputs.size());
}

bool rises_with(const Evidence& evidence, size_t trait) {
  const std::vector<double>& costs = evidence.costs;
  const double mean = std::accumulate(costs.begin(), costs.end(), 0.0) / costs.size();
  double covariance = 0;
  for (size_t position = 0; position < costs.size(); ++position)
    covariance += (costs[position] - mean) * evidence.inputs[position].traits[trait];
  return covariance >= 0;
}

double expected_improvement(double margin, double deviation) {
  const double score = margin / deviation;
  const double density = std::exp(-score * score / 2) / std::sqrt(2 * std::numbers::pi);
  return margin * std::erfc(-score / std::numbers::sqrt2) / 2 + deviation * density;
}

}  // namespace

std::vector<size_t> fastest_first(std::span<const Observation> results) {
  std::vector<size_t> positions;
  for (size_t position = 0; position < results.size(); ++position) {
    if (results[position].time) positions.push_back(position);
  }
  std::ranges::stable_sort(positions, {}, [&](size_t position) { return results[position].time; });
  return positions;
}

Input Surrogate::input_of(const Levels& levels) {
  Input input = plain_input(encoding_, levels);
  for (const std::unique_ptr<GaussianProcess>& history : histories_)
    input.traits.push_back(history->expected_cost(input, kFailureCost));
  return input;
}

void Surrogate::fit(Hyperparameters& hyperparameters, Evidence evidence, size_t steps) const {
  evidence.inputs.resize(evidence.costs.size());
  evidence.failures = 0;
  hyperparameters.expect_choices(choices_per_point(encoding_, evidence.inputs));
  for (size_t step = 0; step < steps; ++step)
    hyperparameters.climb(GaussianProcess(encoding_, hyperparameters, evidence).slopes());
}

void Surrogate::study(std::span<const Observation> history) {
  Hyperparameters hyperparameters;
  Evidence evidence = digest(history, [&](size_t position) {
                        return plain_input(encoding_, history[position].levels);
                      }).evidence;
  fit(hyperparameters, evidence, kMostSteps);
  histories_.push_back(
      std::make_unique<GaussianProcess>(encoding_, hyperparameters, std::move(evidence)));
  if (histories_.size() > 1) return;
  // The choices that mattered there are likely to matter here.
  hyperparameters_ = hyperparameters;
  hyperparameters_.settle();
}

bool Surrogate::drop_misleading_history(const Evidence& evidence) {
  if (evidence.costs.size() < kTimesToJudge) return false;
  for (size_t history = 0; history < histories_.size(); ++history) {
    if (rises_with(evidence, 1 + history)) continue;
    histories_.erase(histories_.begin() + history);
    inputs_.clear();
    hyperparameters_ = {};
    fitted_results_ = 0;
    return true;
  }
  return false;
}

void Surrogate::update(std::span<const Observation> results, std::span<const Levels> running) {
  auto [evidence, time_per_cost] = digest(results, [&](size_t position) {
    if (!inputs_.contains(position)) inputs_[position] = input_of(results[position].levels);
    return inputs_[position];
  });
  if (drop_misleading_history(evidence)) return update(results, running);
  time_per_cost_ = time_per_cost;
  const auto count = static_cast<double>(histories_.size());
  for (size_t history = 0; history < histories_.size(); ++history)
    evidence.trends.push_back(
        {kHistoryTrend.slope / count, kHistoryTrend.spread / std::sqrt(count)});
  const size_t news = results.size() - std::exchange(fitted_results_, results.size());
  const size_t steps = news * (results.size() < kEarlyResults ? kEarlySteps : 1);
  fit(hyperparameters_, evidence, std::min(kMostSteps, steps));

  std::vector<Input> awaited;
  awaited.reserve(running.size());
  for (const Levels& levels : running) awaited.push_back(input_of(levels));
  evidence.inputs.insert(evidence.inputs.end(), awaited.begin(), awaited.end());
  process_ = std::make_unique<GaussianProcess>(encoding_, hyperparameters_, std::move(evidence));
  // Running trials are taken to turn out as predicted, so that the next one goes elsewhere.
  cost_to_beat_ = 0;
  for (const Prediction& prediction : process_->predict(awaited))
    cost_to_beat_ = std::min(cost_to_beat_, prediction.cost);
}

std::vector<double> Surrogate::expected_gains(std::span<const Levels> points) {
  std::vector<Input> inputs;
  inputs.reserve(points.size());
  for (const Levels& levels : points) inputs.push_back(input_of(levels));
  std::vector<double> gains;
  gains.reserve(points.size());
  for (const auto& [cost, deviation, success] : process_->predict(inputs))
    gains.push_back(success * expected_improvement(cost_to_beat_ - cost, kDoubt * deviation));
  return gains;
}

}  // namespace tctune::search
