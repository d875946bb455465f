#include "server/job_plan.h"

#include <algorithm>

#include "codegen/schedule/mapping_space.h"
#include "db/stages.h"
#include "server/job_request.h"
#include "server/presenter.h"
#include "tuner/search/mappings.h"

namespace tctune::server {
namespace {

// A job that was stopped after its last trial has yet to check its winner, so it needs a limit that
// lets it start.
constexpr int kFewestTrials = 1;
constexpr double kFewestSeconds = 0.001;

struct Effort {
  int trials = 0;
  double seconds = 0;
  bool converged = false;  // a job with no limits has run its course
  bool settled = false;    // the latest job ended by checking its winner
};

bool has_limits(const v1::StartJobRequest& request) {
  return request.has_trials() || request.has_seconds();
}

std::optional<db::Ranking> find_ranking(db::Transaction& transaction, const AcceptedJob& job) {
  const v1::DeviceInfo& device = job.description.device();
  const db::Conditions present = db::conditions_of(device, job.toolchain);
  const bool on_gpu = device.kind() == v1::DEVICE_KIND_CUDA;
  for (db::Ranking& ranking : db::rankings_of_problem(transaction, job.problem.key)) {
    if (ranking.target.name() == device.target().name() &&
        (ranking.kind == v1::TIMING_KIND_MEASURED) == on_gpu &&
        changes_between(ranking.conditions, present).empty()) {
      return std::move(ranking);
    }
  }
  return std::nullopt;
}

Effort effort_so_far(db::Transaction& transaction, int64_t ranking, const v1::Options& pins) {
  Effort effort;
  for (const db::StoredJob& stored : db::jobs_of_ranking(transaction, ranking)) {
    const v1::Job& job = stored.job;
    if (codegen::to_point(job.request().options()) != codegen::to_point(pins)) continue;
    effort.settled = job.state() == v1::JOB_STATE_SUCCEEDED;
    if (only_refreshes(job.request())) continue;
    effort.trials += job.trials_run();
    if (job.stages().empty()) {
      // Imported without its program, a job passes for that of one stage, but has the others'
      // trials.
      for (const auto& [key, trials] : db::count_stage_trials(transaction, stored.id)) {
        effort.trials -= trials;
      }
    }
    effort.seconds += job.elapsed_seconds();
    effort.converged |= effort.settled && !has_limits(job.request());
  }
  return effort;
}

bool covers(const Effort& effort, const v1::StartJobRequest& request) {
  if (!effort.settled) return false;
  if (!has_limits(request)) return effort.converged;
  return (request.has_trials() && effort.trials >= request.trials()) ||
         (request.has_seconds() && effort.seconds >= request.seconds());
}

std::optional<db::StoredTrial> best_with_pins(db::Transaction& transaction,
                                              const db::Ranking& ranking,
                                              const lang::Program& program,
                                              const v1::Options& pins) {
  const search::Exploration space(search::mappings_of(program, ranking.target, pins).space);
  return db::best_result_where(transaction, ranking.id, [&](const db::StoredTrial& result) {
    return search::agrees_with_pins(space, codegen::to_point(pins),
                                    codegen::to_point(result.trial.options()));
  });
}

}  // namespace

v1::PlanJobResponse plan_job(Workshop& workshop, const v1::StartJobRequest& request) {
  const AcceptedJob job = accept_job(workshop, request);
  v1::PlanJobResponse plan;
  v1::StartJobRequest& remaining = *plan.mutable_remaining() = request;
  db::Database* database = workshop.existing_database();
  if (database == nullptr) return plan;
  db::Transaction transaction = database->read();
  const std::optional<db::Ranking> ranking = find_ranking(transaction, job);
  if (!ranking) return plan;

  const Presenter presenter(request.problem());
  if (auto best = best_with_pins(transaction, *ranking, presenter.program(), request.options())) {
    *plan.mutable_best() = presenter.result(workshop, transaction, *std::move(best));
  }
  const Effort effort = effort_so_far(transaction, ranking->id, request.options());
  if (request.has_trials()) {
    remaining.set_trials(std::max(request.trials() - effort.trials, kFewestTrials));
  }
  if (request.has_seconds()) {
    remaining.set_seconds(std::max(request.seconds() - effort.seconds, kFewestSeconds));
  }
  if (plan.has_best() && covers(effort, request)) plan.clear_remaining();
  return plan;
}

}  // namespace tctune::server
