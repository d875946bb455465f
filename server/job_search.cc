#include "server/job_search.h"

#include <fmt/format.h>

#include "proto/error.h"
#include "proto/json.h"
#include "server/candidate.h"
#include "server/contests.h"
#include "server/histories.h"
#include "server/seeds.h"
#include "server/verdicts.h"

namespace tctune::server {
namespace {

// So many in a row point to the problem, and every further candidate would cost two more workers.
constexpr int kMostKillersInARow = 4;

// The emulator for the job's GPU, where there are cores to spare for it. Otherwise null.
std::shared_ptr<measure::Device> open_estimator(const RunningJob& job) {
  Workshop& workshop = job.workshop();
  if (!job.is_on_gpu() || workshop.own_cores() < search::kCoresForEstimates) return {};
  // A GPU that is no known target is described by the figures that its driver gave.
  for (const std::string& target : {job.target().name(), to_compact_json(job.target())}) {
    try {
      return workshop.devices().open_here(v1::DEVICE_KIND_EMULATOR, target).device;
    } catch (const std::exception&) {
      continue;  // estimates only guide, so the job can do without them
    }
  }
  return {};
}

search::TuningRequest tuning_request(const RunningJob& job, const search::Budget& budget) {
  const v1::StartJobRequest& request = job.request();
  search::TuningRequest tuning = {.program = job.program(),
                                  .problem = request.problem(),
                                  .pinned = request.options(),
                                  .budget = budget,
                                  .seed = request.seed(),
                                  .strategy = strategy_name(request.strategy()),
                                  .drain = job.drain()};
  db::Transaction transaction = job.workshop().database().read();
  const db::Ranking own = db::get_ranking(transaction, job.origin().ranking);
  for (const v1::Trial& trial : settled_trials(job, transaction)) {
    tuning.earlier.push_back({.options = trial.options(),
                              .outcome = trial.outcome(),
                              .time_us = trial.profile().timing().median_us(),
                              .source_hash = trial.source_hash(),
                              .coverage = trial.check().coverage()});
  }
  if (tuning.budget.spent) return tuning;
  tuning.seeds = seeded_mappings(transaction, job.program(), job.target(), request.options());
  for (v1::Options& winner : winners_elsewhere(transaction, job.program(), own)) {
    tuning.seeds.push_back(std::move(winner));
  }
  tuning.histories = related_histories(transaction, job.program(), own);
  return tuning;
}

double stored_progress(const RunningJob& job) {
  db::Transaction transaction = job.workshop().database().read();
  const v1::Job stored = job.read(transaction).job;
  const int limit = job.request().trials();
  return std::max(stored.progress(), limit > 0 ? 1.0 * stored.trials_run() / limit : 0);
}

// `report`, if there is one, joins the commit of each new trial.
search::Ending search_and_store(
    RunningJob& job, search::TuningRequest request,
    const std::function<void(const search::Trial&, db::Transaction&)>& report) {
  const std::shared_ptr<measure::Device> estimator =
      request.budget.spent ? nullptr : open_estimator(job);
  request.estimator = estimator.get();
  const db::TrialOrigin& origin = job.origin();
  int killers_in_a_row = 0;

  const auto on_trial = [&](const search::Trial& trial) {
    if (trial.is_recheck) {
      // A timeout here is a block that would not end, which is the kernel's doing.
      if (trial.outcome == v1::OUTCOME_INFEASIBLE || trial.outcome == v1::OUTCOME_COMPILE_ERROR) {
        throw std::runtime_error("the winner could not be checked in full: " + trial.reason);
      }
      job.update([&](db::Transaction& transaction) {
        db::revise_trial(transaction, origin, to_record(trial), trial.bundle);
        db::set_activity(transaction, origin.job, "checking the winner");
      });
      return job.inherit_best();
    }
    const int64_t id =
        job.add_trial(spare_proven(job, trial), origin, [&](db::Transaction& transaction) {
          if (report) report(trial, transaction);
        });
    if (trial.outcome == v1::OUTCOME_OK) killers_in_a_row = 0;
    if (trial.presumed && ++killers_in_a_row == kMostKillersInARow) {
      throw std::runtime_error(fmt::format(
          "{} candidates in a row brought down what ran them, so the problem itself may be more "
          "than its machines can take. The last: {}",
          killers_in_a_row, trial.reason));
    }
    // Trials that had ended are still reported after a stop, when the device takes no more work.
    if (trial.outcome != v1::OUTCOME_OK || job.stop().stop_requested()) return;
    try {
      challenge_winner(job, id, trial.timing);
    } catch (const measure::NoWorkerError&) {
      return;  // the final ranking makes up for it
    }
  };
  const search::TuningSummary summary =
      search::tune(request, job.workshop().compiler(), job.device(), job.stop(), on_trial);
  if (summary.ending == search::Ending::kStopped) throw CancelledError();
  return summary.ending;
}

}  // namespace

void run_search(RunningJob& job) {
  const search::Budget budget = job.remaining_budget();
  const double head_start = stored_progress(job);
  const auto start = std::chrono::steady_clock::now();
  int trials_run = 0;
  const auto report = [&](const search::Trial& trial, db::Transaction& transaction) {
    const bool late =
        budget.time.count() > 0 && std::chrono::steady_clock::now() - start >= budget.time;
    const bool is_last = ++trials_run == budget.trials || late;
    const double progress =
        std::max(trial.progress, budget.trials > 0 ? 1.0 * trials_run / budget.trials : 0);
    const int64_t id = job.origin().job;
    db::set_activity(transaction, id, is_last ? "checking the winner" : "searching");
    db::raise_progress(transaction, id, head_start + (1 - head_start) * progress);
  };
  search_and_store(job, tuning_request(job, budget), report);
}

search::Ending search_slice(RunningJob& job, const search::Budget& slice, uint64_t seed) {
  search::TuningRequest request = tuning_request(job, slice);
  request.seed = seed;
  request.checks_winner = false;
  return search_and_store(job, std::move(request), {});
}

void check_winner(RunningJob& job) {
  search_and_store(job, tuning_request(job, {.spent = true}), {});
}

}  // namespace tctune::server
