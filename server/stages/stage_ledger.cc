#include "server/stages/stage_ledger.h"

#include <algorithm>
#include <cmath>

#include "db/stages.h"
#include "server/relatives.h"
#include "server/verdicts.h"

namespace tctune::server {
namespace {

using codegen::Point;

constexpr double kRealGain = 0.01;
// How far a launch's measured time may move from one trial to another.
constexpr double kMeasuredNoise = 0.03;

v1::JobStage start_row(const lang::Program& program, const std::string& key,
                       const Excerpt& excerpt) {
  v1::JobStage row;
  row.set_key(key);
  for (const int tensor : excerpt.outputs) row.add_tensors(program.tensors[tensor].canonical_name);
  row.mutable_lines()->Assign(excerpt.statements.begin(), excerpt.statements.end());
  return row;
}

}  // namespace

StageLedger::StageLedger(const RunningJob& job, const StagedProgram& staged,
                         db::Transaction& transaction)
    : job_(job),
      staged_(staged),
      ranking_(db::get_ranking(transaction, job.origin().ranking)),
      trials_run_(db::count_stage_trials(transaction, job.origin().job)) {
  records_.reserve(staged.stages.size());
  sources_.reserve(staged.stages.size());
  for (const DistinctStage& stage : staged.stages) {
    records_.push_back(
        {.default_mapping = stage.space.default_point(), .is_open = stage.can_be_tuned()});
    sources_.push_back({.keys = keys_of(transaction, stage)});
  }
  refresh(transaction);
}

bool StageLedger::is_comparable(const db::Ranking& ranking) const {
  return ranking.target.name() == ranking_.target.name() && ranking.kind == ranking_.kind &&
         ranking.conditions == ranking_.conditions;
}

// A key follows the text, so a user's own program may be the very stage under another key.
std::vector<std::string> StageLedger::keys_of(db::Transaction& transaction,
                                              const DistinctStage& stage) const {
  if (stage.key.empty()) return {};
  std::vector<std::string> keys = {stage.key};
  const db::Problem own = identity_of(lang::analyze(stage.problem));
  for (const db::Ranking& other : db::rankings_of_family(transaction, own)) {
    if (other.problem_key == stage.key || !is_comparable(other) ||
        other.structure.extents != own.structure.extents ||
        other.structure.statements != own.structure.statements) {
      continue;
    }
    try {
      const v1::Problem problem = db::describe_problem(transaction, other.problem_key).second;
      if (key_as_stage(lang::analyze(problem)) == stage.key) keys.push_back(other.problem_key);
    } catch (const InputError&) {
      continue;  // an earlier release took its text
    }
  }
  return keys;
}

void StageLedger::refresh(db::Transaction& transaction) {
  for (size_t stage = 0; stage < records_.size(); ++stage) read_stage(transaction, stage);
  read_whole_program(transaction);
}

void StageLedger::read_stage(db::Transaction& transaction, size_t stage) {
  Sources& sources = sources_[stage];
  std::vector<int64_t> revisions;
  revisions.reserve(sources.keys.size());
  for (const std::string& key : sources.keys) {
    revisions.push_back(db::revision_of(transaction, key).number);
  }
  if (revisions == sources.revisions) return;
  sources = {.keys = std::move(sources.keys), .revisions = std::move(revisions)};
  StageRecord& record = records_[stage];
  record.winner.reset();
  record.alone_us.clear();
  record.trials = record.trials_since_gain = 0;
  for (const std::string& key : sources.keys) {
    for (const db::Ranking& ranking : db::rankings_of_problem(transaction, key)) {
      if (is_comparable(ranking)) read_ranking(transaction, ranking, stage);
    }
  }
}

void StageLedger::read_ranking(db::Transaction& transaction, const db::Ranking& ranking,
                               size_t stage) {
  const DistinctStage& distinct = staged_.stages[stage];
  StageRecord& record = records_[stage];
  const double lead_us = record.winner ? record.alone_us.at(*record.winner) : INFINITY;
  double time_at_gain_us = lead_us;
  for (const v1::Trial& trial :
       db::trials_of_ranking(transaction, ranking.id, ranking.conditions.toolchain)) {
    const Point mapping = mapping_of(trial.options());
    if (!distinct.offers(mapping)) continue;
    ++record.trials;
    ++record.trials_since_gain;
    if (trial.outcome() != v1::OUTCOME_OK) continue;
    const double time_us = trial.profile().timing().median_us();
    record.alone_us.emplace(mapping, time_us);
    if (trial.job() != std::to_string(job_.origin().job)) {
      sources_[stage].found_by_others.insert(mapping);
    }
    if (time_us < time_at_gain_us * (1 - kRealGain)) {
      time_at_gain_us = time_us;
      record.trials_since_gain = 0;
    }
  }
  // The ranking's order counts, since on a GPU the lowest time need not be the winner's.
  const std::optional<db::StoredTrial> best =
      db::best_result_where(transaction, ranking.id, [&](const db::StoredTrial& result) {
        return record.alone_us.contains(mapping_of(result.trial.options()));
      });
  if (!best || best->trial.profile().timing().median_us() >= lead_us) return;
  record.winner = mapping_of(best->trial.options());
  sources_[stage].is_only_sampled =
      ranking.problem_key == distinct.key && best->trial.check().coverage() != v1::COVERAGE_FULL;
}

void StageLedger::read_whole_program(db::Transaction& transaction) {
  const int64_t revision = db::revision_of(transaction, ranking_.problem_key).number;
  if (std::exchange(revision_, revision) != revision) {
    for (StageRecord& record : records_) record.in_program_us.clear();
    for (const v1::Trial& trial : settled_trials(job_, transaction)) {
      tried_.insert(trial.options().SerializeAsString());
      const Level* level = staged_.level_of(trial.options());
      if (level == nullptr) continue;
      if (job_.agrees_with_pins(trial.options())) tried_levels_.insert(level);
      if (trial.outcome() == v1::OUTCOME_OK) note_parts(*level, trial);
    }
  }
  const std::optional<db::StoredTrial> best = job_.read(transaction).best;
  best_level_ = best ? staged_.level_of(best->trial.options()) : nullptr;
  best_parts_.clear();
  if (best && best_level_ != nullptr) best_parts_ = parts_of(*best_level_, best->trial);
}

// A mapping's time is the mean over its occurrences in the latest trial that had it.
void StageLedger::note_parts(const Level& level, const v1::Trial& trial) {
  std::map<std::pair<size_t, Point>, std::pair<double, int>> sums;
  const std::vector<Part> parts = parts_of(level, trial);
  for (size_t position = 0; position < parts.size(); ++position) {
    const Part& part = parts[position];
    const size_t stage = level.occurrences[position].stage;
    if (part.time_us <= 0 || !staged_.stages[stage].offers(part.mapping)) continue;
    auto& [sum_us, count] = sums[{stage, part.mapping}];
    sum_us += part.time_us;
    ++count;
    double& roofline_us = records_[stage].roofline_us;
    if (roofline_us == 0 || part.roofline_us < roofline_us) roofline_us = part.roofline_us;
  }
  for (const auto& [which, sum] : sums) {
    records_[which.first].in_program_us[which.second] = sum.first / sum.second;
  }
}

std::vector<StageLedger::Part> StageLedger::parts_of(const Level& level, const v1::Trial& trial) {
  const auto& profiles = trial.profile().launches();
  std::vector<Part> parts;
  parts.reserve(level.occurrences.size());
  int next = 0;
  for (Point& mapping : level.take_apart(trial.options())) {
    // The parts of a split reduction lie along the grid's z, and a second launch combines them.
    const bool is_split = mapping.contains("split") && mapping.at("split") > 1 &&
                          next < trial.launches_size() && trial.launches(next).grid_size() == 3 &&
                          trial.launches(next).grid(2) > 1;
    Part& part = parts.emplace_back(Part{std::move(mapping)});
    for (const int end = next + (is_split ? 2 : 1); next < end; ++next) {
      if (next >= profiles.size()) continue;
      part.time_us += profiles[next].time_us();
      part.roofline_us += profiles[next].roofline_us();
    }
  }
  if (next != profiles.size()) {
    for (Part& part : parts) part.time_us = 0;
  }
  return parts;
}

Allocation StageLedger::allocation() const {
  std::vector<std::vector<size_t>> levels(staged_.levels.size());
  for (size_t level = 0; level < levels.size(); ++level) {
    levels[level].reserve(staged_.levels[level].occurrences.size());
    for (const Occurrence& occurrence : staged_.levels[level].occurrences) {
      levels[level].push_back(occurrence.stage);
    }
  }
  return {records_, std::move(levels), job_.is_on_gpu() ? kMeasuredNoise : 0};
}

bool StageLedger::has_tried(const v1::Options& options) const {
  return tried_.contains(options.SerializeAsString());
}

std::optional<double> StageLedger::best_total_us() const {
  double total_us = 0;
  for (const Part& part : best_parts_) total_us += part.time_us;
  return total_us > 0 ? std::optional(total_us) : std::nullopt;
}

int StageLedger::trials_run(size_t stage) const {
  const auto count = trials_run_.find(staged_.stages[stage].key);
  return count == trials_run_.end() ? 0 : count->second;
}

// Stages that differ only in their pins are one problem, and share a row.
std::vector<v1::JobStage> StageLedger::rows() const {
  std::vector<v1::JobStage> rows;
  std::map<std::pair<std::string, size_t>, size_t> places;
  const auto row_of = [&](const Occurrence& occurrence) -> v1::JobStage& {
    const std::string& key = staged_.stages[occurrence.stage].key;
    const auto [place, is_new] =
        places.emplace(std::pair(key, key.empty() ? occurrence.stage : 0), rows.size());
    if (is_new) {
      rows.push_back(start_row(job_.program(), key, occurrence.excerpt));
      rows.back().set_trials_run(trials_run(occurrence.stage));
    }
    return rows[place->second];
  };

  const Level& shown = best_level_ != nullptr ? *best_level_ : staged_.levels.front();
  for (size_t position = 0; position < shown.occurrences.size(); ++position) {
    const size_t stage = shown.occurrences[position].stage;
    const StageRecord& record = records_[stage];
    v1::JobStage& row = row_of(shown.occurrences[position]);
    row.add_positions(static_cast<int32_t>(position));
    // Another trial may have timed the default otherwise, which would pass for a gain or a loss.
    const bool keeps_default = !best_parts_.empty() && best_parts_[position].time_us > 0 &&
                               best_parts_[position].mapping == record.default_mapping;
    row.set_default_us(row.default_us() +
                       (keeps_default ? best_parts_[position].time_us
                                      : expected_us(record, record.default_mapping).value_or(0)));
    if (best_parts_.empty()) continue;
    const Part& part = best_parts_[position];
    row.set_best_us(row.best_us() + part.time_us);
    if (sources_[stage].found_by_others.contains(part.mapping)) row.set_reused(true);
  }
  const double total_us = best_total_us().value_or(INFINITY);
  for (v1::JobStage& row : rows) {
    row.set_share(row.best_us() / total_us);
    row.set_best_us(row.best_us() / row.positions_size());
    row.set_default_us(row.default_us() / row.positions_size());
  }
  for (const Level& level : staged_.levels) {
    for (const Occurrence& occurrence : level.occurrences) {
      if (trials_run(occurrence.stage) == 0) continue;
      const StageRecord& record = records_[occurrence.stage];
      if (v1::JobStage& row = row_of(occurrence); row.positions().empty()) {
        row.set_default_us(expected_us(record, record.default_mapping).value_or(0));
      }
    }
  }
  return rows;
}

}  // namespace tctune::server
