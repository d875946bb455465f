#include "server/stages/allocation.h"

#include <algorithm>
#include <cmath>

namespace tctune::server {
namespace {

using codegen::Point;

// No mapping makes a launch cheaper than this.
constexpr double kLaunchUs = 2;
// A roofline is no proof that nothing is left.
constexpr double kLeastHeadroom = 0.02;
// A search is expected to win this share of a stage's headroom, and half of that in so many trials.
constexpr double kShareWon = 0.3;
constexpr double kTrialsToHalf = 8;
// A trial is not worth running for a smaller share of the program's time.
constexpr double kSlightGain = 2e-4;
// A level's chance falls with this power of how much slower its own stages are than the leader's.
constexpr double kRivalFalloff = 6;
// For a stage of the leader that has no time, and so holds up everything else.
constexpr double kUntimedUs = 1e12;

// Trials that gained nothing count twice.
double effort_of(const StageRecord& record) {
  return kTrialsToHalf + record.trials + record.trials_since_gain;
}

double gain_per_trial(double time_at_stake_us, double effort) {
  return time_at_stake_us * kShareWon * kTrialsToHalf / (effort * effort);
}

}  // namespace

std::optional<double> expected_us(const StageRecord& record, const Point& mapping) {
  if (record.in_program_us.contains(mapping)) return record.in_program_us.at(mapping);
  if (!record.alone_us.contains(mapping)) return std::nullopt;
  // The fastest mapping that was timed both ways tells the difference between the two.
  std::optional<std::pair<double, double>> gauge;
  for (const auto& [other, time_us] : record.in_program_us) {
    if (!record.alone_us.contains(other) || (gauge && gauge->first <= time_us)) continue;
    gauge = {time_us, record.alone_us.at(other)};
  }
  return record.alone_us.at(mapping) * (gauge ? gauge->first / gauge->second : 1);
}

Allocation::Allocation(const std::vector<StageRecord>& records,
                       std::vector<std::vector<size_t>> levels, double noise)
    : records_(records), levels_(std::move(levels)) {
  picks_.reserve(records.size());
  for (const StageRecord& record : records) picks_.push_back(pick(record, noise));
  for (size_t level = 1; level < levels_.size(); ++level) {
    if (total_us(level).value_or(INFINITY) < total_us(leader_).value_or(INFINITY)) leader_ = level;
  }
  chances_.reserve(levels_.size());
  for (size_t level = 0; level < levels_.size(); ++level) chances_.push_back(chance_of(level));
}

Allocation::Pick Allocation::pick(const StageRecord& record, double noise) {
  Pick best = {record.default_mapping};
  for (const auto& [mapping, time_us] : record.in_program_us) {
    if (time_us < best.time_us.value_or(INFINITY)) best = {mapping, time_us};
  }
  if (!record.winner) return best;
  const Pick winner = {*record.winner, expected_us(record, *record.winner)};
  const bool is_comparable = std::ranges::any_of(record.in_program_us, [&](const auto& entry) {
    return record.alone_us.contains(entry.first);
  });
  const bool is_slower =
      is_comparable && winner.time_us.value_or(0) > best.time_us.value_or(0) * (1 + noise);
  return is_slower ? best : winner;
}

std::optional<double> Allocation::total_us(size_t level) const {
  double total = 0;
  for (const size_t stage : levels_[level]) {
    const std::optional<double>& time_us = picks_[stage].time_us;
    if (!time_us) return std::nullopt;
    total += *time_us;
  }
  return total;
}

std::vector<Point> Allocation::mappings(size_t level) const {
  std::vector<Point> all;
  all.reserve(levels_[level].size());
  for (const size_t stage : levels_[level]) all.push_back(picks_[stage].mapping);
  return all;
}

bool Allocation::could_lead(size_t level) const {
  double least_us = 0;
  for (const size_t stage : levels_[level]) {
    const bool is_shared = std::ranges::count(levels_[leader_], stage) > 0;
    least_us += is_shared ? picks_[stage].time_us.value_or(0) : kLaunchUs;
  }
  return least_us < total_us(leader_).value_or(INFINITY);
}

double Allocation::chance_of(size_t level) const {
  if (level == leader_) return 1;
  const std::optional<double> rival_us = total_us(level);
  if (!rival_us || !could_lead(level)) return 0;
  std::multiset<size_t> unmatched(levels_[leader_].begin(), levels_[leader_].end());
  double shared_us = 0;
  for (const size_t stage : levels_[level]) {
    if (unmatched.extract(stage)) shared_us += picks_[stage].time_us.value_or(0);
  }
  const double own_us = *rival_us - shared_us;
  if (own_us <= 0) return 0;
  return std::pow((total_us(leader_).value_or(0) - shared_us) / own_us, kRivalFalloff);
}

// What the program would gain if the stage reached its roofline, by the chance that it counts.
double Allocation::time_at_stake_us(size_t stage) const {
  double occurrences = 0;
  for (size_t level = 0; level < levels_.size(); ++level) {
    const auto count = static_cast<double>(std::ranges::count(levels_[level], stage));
    occurrences = std::max(occurrences, chances_[level] * count);
  }
  const double time_us = picks_[stage].time_us.value_or(kUntimedUs);
  return occurrences *
         std::max(time_us - kLaunchUs - records_[stage].roofline_us, time_us * kLeastHeadroom);
}

std::optional<size_t> Allocation::most_promising() const {
  std::optional<size_t> best;
  double most = 0;
  for (size_t stage = 0; stage < records_.size(); ++stage) {
    const double gain = gain_per_trial(time_at_stake_us(stage), effort_of(records_[stage]));
    if (!records_[stage].is_open || gain <= most) continue;
    best = stage;
    most = gain;
  }
  return best;
}

int Allocation::trials_to_converge() const {
  const double slight_us = kSlightGain * total_us(leader_).value_or(kUntimedUs);
  double trials = 0;
  for (size_t stage = 0; stage < records_.size(); ++stage) {
    if (!records_[stage].is_open) continue;
    const double last_effort = std::sqrt(gain_per_trial(time_at_stake_us(stage), 1) / slight_us);
    trials += std::ceil(std::max(0.0, last_effort - effort_of(records_[stage])) / 2);
  }
  return static_cast<int>(trials);
}

}  // namespace tctune::server
