#include "server/running_job.h"

#include <algorithm>
#include <climits>

#include "codegen/lang/front_end.h"
#include "codegen/schedule/mapping_space.h"
#include "proto/error.h"
#include "server/candidate.h"
#include "server/operations/log.h"
#include "server/operations/metrics.h"
#include "tuner/search/mappings.h"

namespace tctune::server {
namespace {

using std::chrono::milliseconds;
using Seconds = std::chrono::duration<double>;

// Of two limits, where zero is none.
template <typename Number>
Number tighter(Number first, Number second) {
  return first > 0 && second > 0 ? std::min(first, second) : std::max(first, second);
}

}  // namespace

RunningJob::RunningJob(Workshop& workshop, const db::Owner& owner, int64_t id, JobControls controls)
    : workshop_(workshop), owner_(owner), controls_(std::move(controls)), origin_{.job = id} {
  v1::Job stored;
  int64_t now = 0;
  // First of all, so that the job gets the blame if what follows kills the process.
  update([&](db::Transaction& transaction) {
    stored = read(transaction).job;
    now = transaction.now();
    db::mark_running(transaction, id, "preparing the first trial");
  });
  const bool is_new = stored.elapsed_seconds() == 0 && stored.trials_run() == 0;
  if (is_new) {
    const milliseconds created(stored.create_time().seconds() * 1000 +
                               stored.create_time().nanos() / 1'000'000);
    metrics::count_queue_wait(std::max(milliseconds(now) - created, milliseconds(0)));
  }
  log_info(is_new ? "job_started" : "job_resumed",
           {{"job", id}, {"user", stored.user()}, {"trials", stored.trials_run()}});
  begin(stored);
  inherit_best();
}

RunningJob::RunningJob(const RunningJob& whole, const v1::Problem& stage, const v1::Options& pins,
                       std::function<void(db::Transaction&)> on_trial)
    : workshop_(whole.workshop_),
      owner_(whole.owner_),
      controls_(whole.controls_),
      on_stage_trial_(std::move(on_trial)),
      default_trials_(whole.default_trials_),
      origin_(whole.origin_),
      accepted_(job_for_stage(whole.accepted_, stage, pins)),
      device_(whole.device_) {
  analyze_request();
  update([&](db::Transaction& transaction) {
    origin_.ranking = open_ranking(transaction, accepted_);
    db::enter_ranking(transaction, origin_.job, origin_.ranking);
  });
}

void RunningJob::analyze_request() {
  program_ = lang::analyze(request().problem());
  pinned_space_ = std::make_unique<search::Exploration>(
      search::mappings_of(program_, target(), request().options()).space);
}

void RunningJob::begin(const v1::Job& stored) {
  // The job may be an old one, so its request is judged by today's release and device.
  accepted_ = accept_job(workshop_, stored.request());
  if (!accepted_.shortage.empty()) throw measure::NoWorkerError(accepted_.shortage);
  device_ = workshop_.devices().open_for_job(accepted_.description, origin_.job);
  analyze_request();
  origin_.toolchain = accepted_.toolchain;

  v1::Job description = accepted_.description;
  *description.mutable_stages() = stored.stages();
  // The notice answers the request as it was sent, which may have left the device open.
  if (stored.request().device() == request().device()) {
    description.mutable_device()->set_notice(stored.device().notice());
  }
  update([&](db::Transaction& transaction) {
    origin_.ranking = open_ranking(transaction, accepted_);
    db::begin_job(transaction, origin_.job, origin_.ranking);
    db::redescribe_job(transaction, origin_.job, description, accepted_.work_keys.front());
  });
}

db::StoredJob RunningJob::read(db::Transaction& transaction) const {
  if (auto job = db::find_job(transaction, owner_, origin_.job)) return *std::move(job);
  throw CancelledError();
}

void RunningJob::update(const std::function<void(db::Transaction&)>& change) {
  {
    db::Transaction transaction = workshop_.database().write();
    if (!db::hold_job(transaction, owner_, origin_.job)) throw CancelledError();
    change(transaction);
    transaction.commit();
  }
  controls_.on_change();
}

void RunningJob::set_activity(std::string_view activity) {
  update(
      [&](db::Transaction& transaction) { db::set_activity(transaction, origin_.job, activity); });
}

int64_t RunningJob::add_trial(const search::Trial& trial, const db::TrialOrigin& origin,
                              const std::function<void(db::Transaction&)>& also) {
  v1::Trial record = to_record(trial);
  record.set_is_default(trial.source_hash == accepted_.default_source_hash);
  int64_t id = 0;
  update([&](db::Transaction& transaction) {
    id = db::add_trial(transaction, origin, record, trial.bundle);
    db::forget_crashes(transaction, origin_.job);
    also(transaction);
    if (is_stage() && !origin.retimed) on_stage_trial_(transaction);
  });
  controls_.on_trial();
  const std::string& outcome = v1::Outcome_Name(trial.outcome);
  metrics::count_trial(outcome);
  log_debug("trial_stored", {{"job", origin_.job}, {"trial", id}, {"outcome", outcome}});
  return id;
}

search::Budget RunningJob::remaining_budget() const {
  db::Transaction transaction = workshop_.database().read();
  const v1::Job job = read(transaction).job;
  const v1::StartJobRequest& limits = request();
  if (only_refreshes(limits)) return {.spent = true};
  search::Budget budget = {.until_converged = !limits.has_trials() && !limits.has_seconds()};
  if (const std::optional<int> trials = remaining_trials(job)) {
    if (*trials == 0) return {.spent = true};
    budget.trials = *trials;
  }
  const double seconds = tighter(limits.seconds(), Seconds(controls_.limits.job_time).count());
  if (seconds > 0) {
    const Seconds left(seconds - job.elapsed_seconds());
    if (left.count() <= 0 && job.trials_run() > 0) return {.spent = true};
    budget.time = std::max(std::chrono::ceil<milliseconds>(left), milliseconds(1));
  }
  return budget;
}

std::optional<int> RunningJob::remaining_trials(const v1::Job& stored) const {
  const bool has_budget = request().has_trials() || request().has_seconds();
  // The stored request is valid, so a zero in it is a limit that is absent.
  const auto trials = tighter<int64_t>(has_budget ? request().trials() : default_trials_,
                                       controls_.limits.job_trials);
  if (trials == 0) return std::nullopt;
  const int64_t left = trials - stored.trials_run() - (is_stage() ? 1 : 0);
  return static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX));
}

void RunningJob::raise_default_trials(int trials) {
  default_trials_ = std::max(default_trials_, trials);
}

bool RunningJob::agrees_with_pins(const v1::Options& options) const {
  return search::agrees_with_pins(*pinned_space_, codegen::to_point(request().options()),
                                  codegen::to_point(options));
}

std::optional<db::StoredTrial> RunningJob::best_within_pins(db::Transaction& transaction) const {
  return db::best_result_where(transaction, origin_.ranking, [&](const db::StoredTrial& result) {
    return agrees_with_pins(result.trial.options());
  });
}

// Judging stored options against the pins can be slow, so it holds no write lock.
void RunningJob::inherit_best() {
  if (is_stage()) return;
  std::optional<db::StoredTrial> best;
  {
    db::Transaction transaction = workshop_.database().read();
    best = best_within_pins(transaction);
  }
  if (!best) return;
  const int64_t trial = best->trial.id();
  update(
      [&](db::Transaction& transaction) { db::inherit_result(transaction, origin_.job, trial); });
}

}  // namespace tctune::server
