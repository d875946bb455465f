#include "server/stages/staged_tuning.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "codegen/schedule/mapping_space.h"
#include "db/stages.h"
#include "server/carry_over.h"
#include "server/contests.h"
#include "server/histories.h"
#include "server/job_search.h"
#include "server/seeds.h"
#include "server/stages/stage_ledger.h"
#include "server/verdicts.h"
#include "tuner/search/pipeline.h"

namespace tctune::server {
namespace {

using codegen::Point;
using search::Clock;
using std::chrono::milliseconds;

// The most that a job with no budget runs, for each distinct stage of the default level.
constexpr int kDefaultTrialsPerStage = 40;
// Each slice starts a search anew and may need its stage's reference again, so they grow.
constexpr int kShortestSlice = 6;
constexpr int kLongestSlice = 24;
constexpr int kTrialsPerSlot = 4;  // on several machines
// On the way, the winners are put together for this gain, and after at least so many trials.
constexpr double kGainToAssemble = 0.01;
constexpr int kTrialsToAssemble = 16;
// With fewer trials left, none goes to another level of fusion or to a seed.
constexpr int kTrialsToLookAround = 4;

class StagedTuning {
 public:
  StagedTuning(RunningJob& job, const StagedProgram& staged, db::Transaction transaction)
      : job_(job),
        staged_(staged),
        mappings_(search::mappings_of(job.program(), job.target(), job.request().options())),
        ledger_(job, staged, transaction) {
    std::set<size_t> distinct;
    for (const Occurrence& occurrence : staged.levels.front().occurrences) {
      distinct.insert(occurrence.stage);
    }
    job.raise_default_trials(kDefaultTrialsPerStage * static_cast<int>(distinct.size()));
  }

  void run() {
    try_given_mappings();
    while (take_step()) continue;
    settle_stages();
    // The budget's time may have passed, but its gains are worth nothing until they are together.
    if (trials_left() > 0) try_whole(best_composition(), "trying the stages' winners together");
    if (trials_left() == 1 && !is_out_of_time() && !has_converged()) spend_last_trial();
    job_.set_activity("checking the winner");
    check_winner(job_);
    rank_finalists(job_);
    job_.update([&](db::Transaction& transaction) {
      ledger_.refresh(transaction);
      db::describe_stages(transaction, job_.origin().job, ledger_.rows());
    });
  }

 private:
  v1::Job stored_job() const {
    db::Transaction transaction = job_.workshop().database().read();
    return job_.read(transaction).job;
  }

  int trials_left() const { return job_.remaining_trials(stored_job()).value_or(INT_MAX); }

  // What may go to stages: the rest is kept for the last trial of the whole program.
  milliseconds time_for_stages(const search::Budget& left) const {
    const auto spent = std::chrono::duration<double>(stored_job().elapsed_seconds());
    return left.time -
           std::min(whole_trial_time_, std::chrono::floor<milliseconds>((left.time + spent) / 4));
  }

  bool is_out_of_time() const {
    const search::Budget left = job_.remaining_budget();
    return left.spent || (left.time.count() > 0 && time_for_stages(left).count() <= 0);
  }

  bool has_converged() const {
    return !job_.request().has_trials() && !job_.request().has_seconds() &&
           ledger_.allocation().trials_to_converge() == 0;
  }

  void refresh() {
    db::Transaction transaction = job_.workshop().database().read();
    ledger_.refresh(transaction);
  }

  void throw_if_leaving() const {
    if (job_.stop().stop_requested() || job_.drain().stop_requested()) throw CancelledError();
  }

  // In the commit of each trial.
  void report(db::Transaction& transaction) {
    const v1::Job stored = job_.read(transaction).job;
    const v1::StartJobRequest& request = job_.request();
    double to_come = job_.remaining_trials(stored).value_or(INT_MAX);
    if (!request.has_trials() && !request.has_seconds()) {
      to_come = std::min(to_come, ledger_.allocation().trials_to_converge() + 1.0 + kLongestSlice);
    }
    double progress = stored.trials_run() / std::max(stored.trials_run() + to_come, 1.0);
    if (request.has_seconds()) {
      progress = std::max(progress, stored.elapsed_seconds() / request.seconds());
    }
    db::raise_progress(transaction, job_.origin().job, progress);
    db::describe_stages(transaction, job_.origin().job, ledger_.rows());
  }

  // Returns false, and does nothing, if it has been tried.
  bool try_whole(const v1::Options& options, std::string_view activity) {
    if (ledger_.has_tried(options) || !attempted_.insert(options.SerializeAsString()).second) {
      return false;
    }
    throw_if_leaving();
    job_.set_activity(activity);
    const Clock::time_point start = Clock::now();
    search::Candidate candidate = search::generate_candidate(mappings_, codegen::to_point(options));
    const search::Judge judge = {job_.request().problem(), job_.workshop().compiler(),
                                 job_.device()};
    if (candidate.trial.outcome == v1::OUTCOME_UNSPECIFIED &&
        judge.compile(candidate, job_.stop())) {
      // With no incumbent a GPU takes all its samples, since even a loser's launches are of use.
      judge.evaluate(candidate, measure::Thoroughness::kSampled, std::nullopt, job_.stop());
    }
    const search::Trial trial = spare_proven(job_, std::move(candidate.trial));
    const int64_t id = job_.add_trial(trial, job_.origin(), [&](db::Transaction& transaction) {
      ledger_.refresh(transaction);
      report(transaction);
    });
    whole_trial_time_ = std::chrono::floor<milliseconds>(Clock::now() - start);
    if (trial.outcome == v1::OUTCOME_OK) challenge_winner(job_, id, trial.timing);
    refresh();
    return true;
  }

  // The default mapping comes first, and its launches show where the time is.
  void try_given_mappings() {
    if (job_.remaining_budget().spent) return;
    try_whole(codegen::to_options(mappings_.default_point()), "timing the default mapping");
    std::vector<v1::Options> seeds;
    {
      db::Transaction transaction = job_.workshop().database().read();
      seeds = seeded_mappings(transaction, job_.program(), job_.target(), job_.request().options());
      const std::vector<v1::Options> winners = winners_elsewhere(
          transaction, job_.program(), db::get_ranking(transaction, job_.origin().ranking));
      if (!winners.empty()) seeds.push_back(winners.front());
    }
    const search::Exploration exploration(mappings_.space);
    for (const v1::Options& seed : seeds) {
      if (trials_left() < kTrialsToLookAround || is_out_of_time()) return;
      if (const auto point = exploration.preview(search::following(codegen::to_point(seed)))) {
        try_whole(codegen::to_options(*point), "trying what won elsewhere");
      }
    }
  }

  v1::Options best_composition() const {
    const Allocation allocation = ledger_.allocation();
    return staged_.levels[allocation.leader()].compose(allocation.mappings(allocation.leader()));
  }

  // Returns false once the budget has no more for the stages, or they have no use for it.
  bool take_step() {
    refresh();
    if (trials_left() <= 1 || (is_out_of_time() && stored_job().trials_run() > 0)) return false;
    if (assemble_if_due() || try_another_level()) return true;
    const std::optional<size_t> stage = ledger_.allocation().most_promising();
    if (!stage || has_converged()) return false;
    if (stage_jobs_.contains(*stage)) {
      tune_stage(*stage, std::min(slice_for(*stage), trials_left() - 1));
    } else {
      RunningJob& stage_job = open_stage(*stage);
      retime_stale_results(stage_job);
      measure_best_estimates(stage_job);
    }
    return true;
  }

  // A trial of the whole program costs about as much as one of each stage.
  bool assemble_if_due() {
    const Allocation allocation = ledger_.allocation();
    const int pause = std::max<int>({kTrialsToAssemble, stage_trials_ / 3,
                                     static_cast<int>(staged_.levels[0].occurrences.size())});
    if (stage_trials_ > 0 && (stage_trials_ - assembled_at_ < pause || trials_left() < pause / 2)) {
      return false;
    }
    const std::optional<double> expected_us = allocation.total_us(allocation.leader());
    const std::optional<double> best_us = ledger_.best_total_us();
    if (!expected_us || (best_us && *expected_us > *best_us * (1 - kGainToAssemble)) ||
        !try_whole(best_composition(), "trying the stages' winners together")) {
      return false;
    }
    assembled_at_ = stage_trials_;
    return true;
  }

  // One trial times every stage that a level has to itself.
  bool try_another_level() {
    if (trials_left() < kTrialsToLookAround) return false;
    for (size_t position = 0; position < staged_.levels.size(); ++position) {
      const Level& level = staged_.levels[position];
      if (ledger_.has_tried(level)) continue;
      const Allocation allocation = ledger_.allocation();
      if (allocation.could_lead(position) &&
          try_whole(level.compose(allocation.mappings(position)),
                    fmt::format("timing the stages of fusion {}", level.fusion))) {
        return true;
      }
    }
    return false;
  }

  RunningJob& open_stage(size_t stage) {
    const DistinctStage& distinct = staged_.stages[stage];
    const auto on_trial = [this, stage](db::Transaction& transaction) {
      ++stage_trials_;
      ledger_.count_trial(stage);
      report(transaction);
    };
    return stage_jobs_.try_emplace(stage, job_, distinct.problem, distinct.pins, on_trial)
        .first->second;
  }

  int slice_for(size_t stage) const {
    const StageRecord& record = ledger_.record(stage);
    // Until it has a time, nobody knows whether it deserves more.
    if (record.trials == 0 && record.in_program_us.empty()) return 1;
    const measure::Device& device = job_.device();
    return std::max(std::min(kShortestSlice + record.trials / 4, kLongestSlice),
                    device.machines() > 1 ? kTrialsPerSlot * device.concurrency() : 0);
  }

  std::string activity_for(size_t stage) const {
    const std::vector<Occurrence>& leading =
        staged_.levels[ledger_.allocation().leader()].occurrences;
    const auto first = std::ranges::find(leading, stage, &Occurrence::stage);
    return first == leading.end() ? "tuning a stage of another level of fusion"
                                  : fmt::format("tuning stage {}", first - leading.begin());
  }

  void tune_stage(size_t stage, int trials) {
    const search::Budget left = job_.remaining_budget();
    search::Budget slice = {.trials = trials};
    if (left.spent || left.time.count() > 0) {
      slice.time = std::max(time_for_stages(left), milliseconds(1));
    }
    job_.set_activity(activity_for(stage));
    // Or every slice would begin with the same random draws.
    const uint64_t seed =
        job_.request().seed() + (static_cast<uint64_t>(ledger_.record(stage).trials) << 32);
    if (search_slice(open_stage(stage), slice, seed) == search::Ending::kExhausted) {
      ledger_.close(stage);
    }
  }

  // A stage's winner is a result in its own right, and a wrong one would spoil every program that
  // has the stage. So it gets what the winner of any job gets.
  void settle_stages() {
    const Allocation allocation = ledger_.allocation();
    std::set<size_t> leading;
    for (const Occurrence& occurrence : staged_.levels[allocation.leader()].occurrences) {
      leading.insert(occurrence.stage);
    }
    for (size_t stage = 0; stage < staged_.stages.size(); ++stage) {
      const bool was_searched = ledger_.trials_run(stage) > 0;
      const bool is_checked =
          ledger_.is_only_sampled(stage) && (was_searched || leading.contains(stage));
      if (!is_checked && !(was_searched && job_.is_on_gpu())) continue;
      // Once the last trial is stored, a job ends however it is pressed to leave.
      if (trials_left() > 0) throw_if_leaving();
      job_.set_activity("checking the stages' winners");
      if (is_checked) check_winner(open_stage(stage));
      if (was_searched) rank_finalists(open_stage(stage));
    }
    refresh();
  }

  // It was kept for winners that turned out to have been tried together. What a stage found with it
  // could not join them any more, so a runner-up gets its chance within the program instead.
  void spend_last_trial() {
    const Allocation allocation = ledger_.allocation();
    const Level& level = staged_.levels[allocation.leader()];
    const std::vector<Point> best = allocation.mappings(allocation.leader());
    std::multimap<double, std::pair<size_t, Point>> runners_up;  // by what they lose
    for (size_t position = 0; position < best.size(); ++position) {
      const StageRecord& record = ledger_.record(level.occurrences[position].stage);
      for (const auto& [mapping, time_us] : record.alone_us) {
        if (!record.winner || record.in_program_us.contains(mapping)) continue;
        runners_up.emplace(time_us / record.alone_us.at(*record.winner),
                           std::pair(position, mapping));
      }
    }
    for (const auto& [loss, runner_up] : runners_up) {
      std::vector<Point> mappings = best;
      mappings[runner_up.first] = runner_up.second;
      if (try_whole(level.compose(mappings), "trying a runner-up")) return;
    }
    while (trials_left() > 0 && !is_out_of_time()) {
      const std::optional<size_t> stage = ledger_.allocation().most_promising();
      if (!stage) return;
      tune_stage(*stage, 1);
    }
  }

  RunningJob& job_;
  const StagedProgram& staged_;
  const search::Mappings mappings_;
  StageLedger ledger_;
  std::map<size_t, RunningJob> stage_jobs_;
  // These count only since the job was started or resumed.
  std::set<std::string> attempted_;  // options of the whole program, serialized
  int stage_trials_ = 0;
  int assembled_at_ = 0;
  milliseconds whole_trial_time_{0};
};

}  // namespace

void tune_by_stages(RunningJob& job, const StagedProgram& staged) {
  StagedTuning tuning(job, staged, job.workshop().database().read());
  tuning.run();
}

}  // namespace tctune::server
