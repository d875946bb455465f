#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "db/jobs.h"
#include "server/job_request.h"
#include "server/limits.h"
#include "server/workshop.h"
#include "tuner/search/tuning_loop.h"

namespace tctune::server {

// How a job's queue steers it and hears of it.
struct JobControls {
  std::stop_token stop;
  std::stop_token drain;
  Limits limits;
  int many_stages = 0;              // as in JobQueueOptions
  std::function<void()> on_change;  // follows each commit
  std::function<void()> on_trial;   // follows the commit of a trial
};

// What the phases of a job share, and their one way to store anything. For one thread. Any method
// throws CancelledError once the job is no longer the owner's.
class RunningJob {
 public:
  // Marks the job as running, and opens its device and ranking. Throws measure::NoWorkerError.
  RunningJob(Workshop& workshop, const db::Owner& owner, int64_t id, JobControls controls);
  // The same job at work on one stage of its program. It has that stage's problem, pins and
  // ranking, and all of the budget but one trial. `on_trial` joins the commit of each new trial.
  RunningJob(const RunningJob& whole, const v1::Problem& stage, const v1::Options& pins,
             std::function<void(db::Transaction&)> on_trial);

  Workshop& workshop() const { return workshop_; }
  const std::stop_token& stop() const { return controls_.stop; }
  // Asks it to start no more trials, and to leave once those in flight are stored.
  const std::stop_token& drain() const { return controls_.drain; }
  int many_stages() const { return controls_.many_stages; }
  const v1::StartJobRequest& request() const { return accepted_.description.request(); }
  const lang::Program& program() const { return program_; }
  const v1::Target& target() const { return accepted_.description.device().target(); }
  measure::Device& device() const { return *device_; }
  bool is_on_gpu() const { return request().device() == v1::DEVICE_KIND_CUDA; }
  const db::TrialOrigin& origin() const { return origin_; }

  db::StoredJob read(db::Transaction& transaction) const;
  void update(const std::function<void(db::Transaction&)>& change);
  void set_activity(std::string_view activity);

  // Returns the trial's id. `also` joins the same commit.
  int64_t add_trial(const search::Trial& trial, const db::TrialOrigin& origin,
                    const std::function<void(db::Transaction&)>& also);

  // What is left to spend on new trials, of the request's budget and of the server's limits.
  search::Budget remaining_budget() const;
  // Its trials alone, as of `stored`. Nothing if they have no limit.
  std::optional<int> remaining_trials(const v1::Job& stored) const;
  // For a request that sets no budget.
  void raise_default_trials(int trials);

  bool agrees_with_pins(const v1::Options& options) const;
  // The first result in the ranking that agrees with the pins.
  std::optional<db::StoredTrial> best_within_pins(db::Transaction& transaction) const;
  // Makes that the job's best, unless it is only a stage's.
  void inherit_best();

 private:
  void begin(const v1::Job& stored);
  void analyze_request();
  bool is_stage() const { return on_stage_trial_ != nullptr; }

  Workshop& workshop_;
  const db::Owner& owner_;
  const JobControls controls_;
  const std::function<void(db::Transaction&)> on_stage_trial_;
  int default_trials_ = 100;
  db::TrialOrigin origin_;
  AcceptedJob accepted_;
  lang::Program program_;
  std::unique_ptr<const search::Exploration> pinned_space_;
  std::shared_ptr<measure::Device> device_;
};

}  // namespace tctune::server
