#include "server/tuning_job.h"

#include <algorithm>

#include "codegen/generate.h"
#include "codegen/lang/front_end.h"
#include "codegen/schedule/mapping_space.h"
#include "proto/error.h"
#include "server/histories.h"
#include "server/job_request.h"
#include "tuner/search/mappings.h"
#include "tuner/search/tuning_loop.h"

namespace tctune::server {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMostReasonBytes = 8192;
constexpr int kDefaultTrials = 100;
constexpr size_t kMostSeeds = 4;

v1::Trial to_record(const search::Trial& trial, const std::string& default_source_hash) {
  const v1::Manifest& manifest = trial.bundle.manifest();
  v1::Trial record;
  *record.mutable_options() = trial.options;
  record.set_outcome(trial.outcome);
  // A compiler's log may be long and need not be UTF-8.
  record.set_reason(lang::decode_source(trial.reason.substr(0, kMostReasonBytes)));
  record.set_source_hash(trial.source_hash);
  record.set_artifact(manifest.artifact());
  *record.mutable_tensors() = manifest.tensors();
  *record.mutable_launches() = manifest.launches();
  *record.mutable_resources() = manifest.resources();
  record.set_is_default(trial.source_hash == default_source_hash);
  if (trial.outcome == v1::OUTCOME_OK) {
    *record.mutable_profile() = trial.profile;
    *record.mutable_profile()->mutable_timing() = trial.timing;
    *record.mutable_check() = trial.check;
  }
  return record;
}

search::Budget remaining_budget(const v1::Job& job) {
  const v1::StartJobRequest& request = job.request();
  search::Budget budget = {.until_converged = !request.has_trials() && !request.has_seconds()};
  if (request.has_trials() || budget.until_converged) {
    budget.trials = (request.has_trials() ? request.trials() : kDefaultTrials) - job.trials_run();
    if (budget.trials <= 0) return {.spent = true};
  }
  if (request.has_seconds()) {
    const std::chrono::duration<double> left(request.seconds() - job.elapsed_seconds());
    if (left.count() <= 0 && job.trials_run() > 0) return {.spent = true};
    budget.time = std::max(std::chrono::ceil<milliseconds>(left), milliseconds(1));
  }
  return budget;
}

class JobRun {
 public:
  JobRun(Workshop& workshop, const db::Owner& owner, int64_t id,
         const std::function<void()>& on_change)
      : workshop_(workshop), owner_(owner), origin_{.job = id}, on_change_(on_change) {}

  void run(const std::stop_token& stop) {
    v1::Job job;
    update([&](db::Transaction& transaction) { job = read_job(transaction).job; });
    // The job may be an old one, so its request is judged by today's release and device.
    accepted_ = accept_job(workshop_, job.request());
    const OpenDevice device =
        workshop_.devices().open(job.request().device(), job.request().target());
    origin_.toolchain = {codegen::kGeneratorVersion, workshop_.compiler().nvrtc().version};
    begin();
    spend(remaining_budget(job), *device.device, stop);
    finish();
  }

 private:
  const v1::StartJobRequest& request() const { return accepted_.description.request(); }

  void update(const std::function<void(db::Transaction&)>& change) {
    {
      db::Transaction transaction = workshop_.database().write();
      if (!db::hold_job(transaction, owner_, origin_.job)) throw CancelledError();
      change(transaction);
      transaction.commit();
    }
    on_change_();
  }

  db::StoredJob read_job(db::Transaction& transaction) const {
    if (auto job = db::find_job(transaction, owner_, origin_.job)) return *std::move(job);
    throw CancelledError();
  }

  void begin() {
    program_ = lang::analyze(request().problem());
    update([&](db::Transaction& transaction) {
      origin_.ranking = open_ranking(transaction, accepted_);
      db::begin_job(transaction, origin_.job, origin_.ranking);
      db::set_activity(transaction, origin_.job, "preparing the first trial");
    });
    inherit_best();
  }

  void spend(const search::Budget& budget, measure::Device& device, const std::stop_token& stop) {
    const auto start = std::chrono::steady_clock::now();
    int trials_run = 0;
    const auto on_trial = [&](const search::Trial& trial) {
      if (!trial.is_recheck) ++trials_run;
      const bool late =
          budget.time.count() > 0 && std::chrono::steady_clock::now() - start >= budget.time;
      record(trial, trial.is_recheck || trials_run == budget.trials || late);
    };
    const search::TuningSummary summary =
        search::tune(tuning_request(budget), workshop_.compiler(), device, stop, on_trial);
    if (summary.ending == search::Ending::kStopped) throw CancelledError();
  }

  search::TuningRequest tuning_request(const search::Budget& budget) const {
    search::TuningRequest tuning = {.program = program_,
                                    .problem = request().problem(),
                                    .pinned = request().options(),
                                    .budget = budget,
                                    .seed = request().seed(),
                                    .strategy = strategy_name(request().strategy())};
    db::Transaction transaction = workshop_.database().read();
    for (const v1::Trial& trial :
         db::trials_of_ranking(transaction, origin_.ranking, origin_.toolchain)) {
      tuning.earlier.push_back({.options = trial.options(),
                                .outcome = trial.outcome(),
                                .time_us = trial.profile().timing().median_us(),
                                .source_hash = trial.source_hash(),
                                .coverage = trial.check().coverage()});
    }
    tuning.seeds = seeds(transaction, tuning.earlier.empty());
    tuning.histories = related_histories(transaction, origin_, program_.program_key);
    return tuning;
  }

  // A first job on a device or toolchain starts from what won on the others, this target's first.
  std::vector<v1::Options> seeds(db::Transaction& transaction, bool first) const {
    std::vector<v1::Options> seeds;
    if (!first) return seeds;
    std::vector<db::Ranking> rankings = db::rankings_of_problem(transaction, program_.key);
    std::stable_partition(rankings.begin(), rankings.end(), [this](const db::Ranking& ranking) {
      return ranking.target.name() == request().target();
    });
    for (const db::Ranking& ranking : rankings) {
      const int room = static_cast<int>(kMostSeeds - seeds.size());
      for (const db::StoredTrial& best : db::best_results(transaction, ranking.id, room)) {
        seeds.push_back(best.trial.options());
      }
    }
    return seeds;
  }

  void record(const search::Trial& trial, bool search_is_over) {
    const v1::Trial record = to_record(trial, accepted_.default_source_hash);
    update([&](db::Transaction& transaction) {
      if (trial.is_recheck) {
        db::revise_trial(transaction, origin_, record, trial.bundle);
      } else {
        db::add_trial(transaction, origin_, record, trial.bundle);
      }
      db::set_activity(transaction, origin_.job,
                       search_is_over ? "checking the winner" : "searching");
    });
    if (trial.is_recheck) inherit_best();
  }

  // Judging stored options against the pins can be slow, so it holds no write lock.
  void inherit_best() {
    const v1::Target& target = accepted_.description.device().target();
    const search::Exploration space(
        search::mappings_of(program_, target, request().options()).space);
    const codegen::Point pins = codegen::to_point(request().options());
    std::optional<db::StoredTrial> best;
    {
      db::Transaction transaction = workshop_.database().read();
      best = db::best_result_where(transaction, origin_.ranking, [&](const v1::Trial& trial) {
        return search::agrees_with_pins(space, pins, codegen::to_point(trial.options()));
      });
    }
    if (!best) return;
    const int64_t trial = best->trial.id();
    update(
        [&](db::Transaction& transaction) { db::inherit_result(transaction, origin_.job, trial); });
  }

  void finish() {
    inherit_best();
    update([&](db::Transaction& transaction) {
      if (read_job(transaction).best) {
        db::end_job(transaction, origin_.job, v1::JOB_STATE_SUCCEEDED);
      } else {
        db::end_job(transaction, origin_.job, v1::JOB_STATE_FAILED, explain_no_result(transaction));
      }
    });
  }

  std::string explain_no_result(db::Transaction& transaction) const {
    const std::vector<v1::Trial> first = db::trials_of_job(transaction, origin_.job, 0, 1);
    if (first.empty()) return "every mapping has been tried before, and none gave a right kernel";
    return "no trial gave a right kernel; the first failed with: " + first.front().reason();
  }

  Workshop& workshop_;
  const db::Owner& owner_;
  db::TrialOrigin origin_;
  const std::function<void()>& on_change_;
  AcceptedJob accepted_;
  lang::Program program_;
};

}  // namespace

void run_job(Workshop& workshop, const db::Owner& owner, int64_t id, const std::stop_token& stop,
             const std::function<void()>& on_change) {
  JobRun(workshop, owner, id, on_change).run(stop);
}

}  // namespace tctune::server
