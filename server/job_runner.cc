#include "server/job_runner.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <set>

#include "codegen/lang/front_end.h"
#include "proto/error.h"
#include "server/operations/log.h"
#include "server/operations/metrics.h"
#include "server/running_job.h"
#include "server/tuning_job.h"

namespace tctune::server {
namespace {

// Both count the owners that died while they ran a job, with no trial stored in between.
constexpr int kCrashesOfSuspect = 2;
constexpr int kMostCrashes = 5;
// The fleet may be slower to miss a worker than the job that used it.
constexpr std::chrono::milliseconds kWorkerPause(500);

// A search looks at the clock only between trials, and one reference or trial can take days.
// The grace is for the last trials and the winner's check.
bool has_overrun(std::chrono::steady_clock::duration age, std::chrono::milliseconds limit,
                 std::chrono::milliseconds turn) {
  const auto spent = std::chrono::floor<std::chrono::milliseconds>(age);
  return limit.count() > 0 && spent - limit > std::max(turn, limit / 10);
}

std::string explain_overrun(std::chrono::milliseconds limit) {
  return fmt::format(
      "the job was stopped well past this server's limit of {} seconds (limits.job_time): its "
      "reference or one of its trials takes too long, so try smaller sizes",
      std::chrono::duration<double>(limit).count());
}

// What would let the database take a write that it refused. Empty for any other error.
std::string_view cure_for(const std::exception& error) {
  const auto* refusal = dynamic_cast<const db::SqliteError*>(&error);
  if (refusal == nullptr) return {};
  if (refusal->code() == SQLITE_FULL) return "room";
  return refusal->code() == SQLITE_BUSY ? "another process to finish writing" : "";
}

void report_end(const v1::Job& job, int64_t id) {
  const std::string& state = v1::JobState_Name(job.state());
  metrics::count_finished_job(state);
  log_event(job.state() == v1::JOB_STATE_FAILED ? LogLevel::kWarning : LogLevel::kInfo, "job_ended",
            {{"job", id},
             {"user", job.user()},
             {"state", state},
             {"trials", job.trials_run()},
             {"seconds", job.elapsed_seconds()},
             {"error", job.error()}});
}

}  // namespace

JobRunner::JobRunner(Workshop& workshop, const db::Owner& owner, const JobQueueOptions& options,
                     const Limits& limits, Listeners listeners)
    : workshop_(workshop),
      owner_(owner),
      options_(options),
      limits_(limits),
      listeners_(std::move(listeners)),
      share_(options.running_jobs) {}

void JobRunner::adopt(int64_t id) {
  const std::lock_guard lock(mutex_);
  if (std::optional<Run>& run = jobs_[id].run) run->stop.request_stop();
}

void JobRunner::update() {
  join_ended_runs();
  const News news = take_turns(reconcile());
  try {
    store(news);
    is_behind_ = false;
  } catch (const std::exception&) {
    is_behind_ = true;
    throw;
  }
}

void JobRunner::drain() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  for (auto& [id, job] : jobs_) {
    if (job.run) job.run->drain.request_stop();
  }
}

void JobRunner::finish() {
  std::vector<std::jthread> threads;
  {
    const std::lock_guard lock(mutex_);
    draining_ = true;
    if (jobs_.empty()) return;
    for (auto& [id, job] : jobs_) {
      if (!job.run) continue;
      job.run->stop.request_stop();
      threads.push_back(std::move(job.run->thread));
    }
  }
  threads.clear();
  update();
}

void JobRunner::annotate(db::StoredJob& stored) {
  if (!is_behind_) return;
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(stored.id);
  if (found == jobs_.end() || stored.job.has_end_time()) return;
  const Job& job = found->second;
  if (!job.setback) return;
  stored.job.clear_activity();
  stored.job.set_state(job.setback->retry ? v1::JOB_STATE_QUEUED : v1::JOB_STATE_FAILED);
  stored.job.set_wait_reason(job.setback->retry ? job.setback->reason : "");
  stored.job.set_error(job.setback->retry ? "" : job.setback->reason);
}

JobRunner::Counts JobRunner::counts() {
  const std::lock_guard lock(mutex_);
  Counts counts;
  for (const auto& [id, job] : jobs_)
    ++(job.run && !job.run->ended ? counts.running : counts.queued);
  return counts;
}

// Makes `jobs_` agree with the database, but for lost jobs whose runs have yet to stop.
std::vector<db::OwnedJob> JobRunner::reconcile() {
  db::Transaction transaction = workshop_.database().read();
  std::vector<db::OwnedJob> owned = db::owned_jobs(transaction, owner_);
  const std::lock_guard lock(mutex_);
  std::set<int64_t> lost;
  for (const auto& [id, job] : jobs_) lost.insert(id);
  for (const db::OwnedJob& job : owned) {
    lost.erase(job.id);
    read_place(transaction, job, jobs_[job.id]);
  }
  for (const int64_t id : lost) {
    if (std::optional<Run>& run = jobs_[id].run) {
      run->stop.request_stop();
      continue;
    }
    const std::optional<db::StoredJob> stored = db::find_job(transaction, owner_, id);
    if (stored && stored->job.has_end_time()) {
      report_end(stored->job, id);
    } else {
      log_warning("job_lost", {{"job", id}});
    }
    jobs_.erase(id);
  }
  return owned;
}

void JobRunner::read_place(db::Transaction& transaction, const db::OwnedJob& owned, Job& job) {
  if (job.ranking == owned.ranking) return;
  const v1::Job description = db::description_of_job(transaction, owned.id);
  job.ranking = owned.ranking;
  job.kind = description.request().device();
  job.target = description.request().target();
  // Without workers, all jobs share this machine's cores.
  if (workshop_.devices().fleet() == nullptr) return;
  const v1::DeviceInfo& device = description.device();
  job.pool = (device.kind() == v1::DEVICE_KIND_CUDA ? "" : "an emulated ") + device.target().name();
}

JobRunner::News JobRunner::take_turns(const std::vector<db::OwnedJob>& owned) {
  const std::lock_guard lock(mutex_);
  News news;
  std::vector<Claim> claims;
  // A run that is asked to give way may be deep in one trial, and to stop it would lose that work.
  // So it goes on without a slot. Their number is bounded, since each still uses the machine.
  std::map<std::string, int> stragglers;  // by pool
  const auto straggles = [&](const Job& job) {
    return job.run && !draining_ && stage_of(job) == Claim::Stage::kLeaving &&
           Clock::now() - job.run->start >= 2 * options_.turn &&
           ++stragglers[job.pool] <= options_.running_jobs;
  };
  for (const db::OwnedJob& stored : owned) {
    Job& job = jobs_[stored.id];
    if (job.setback && job.setback->retry && Clock::now() >= *job.setback->retry) {
      job.setback.reset();
    }
    if (job.setback) {
      (job.setback->retry ? news.wait_reasons : news.failures)[stored.id] = job.setback->reason;
    } else if (!job.run && stored.crashes >= kMostCrashes) {
      news.failures[stored.id] = fmt::format(
          "the process running this job died {} times in a row with no trial stored, so it is not "
          "resumed again",
          stored.crashes);
    } else if (job.run &&
               has_overrun(Clock::now() - job.run->start, limits_.job_time, options_.turn)) {
      news.failures[stored.id] = explain_overrun(limits_.job_time);
    } else if (!job.run && draining_) {
      news.wait_reasons[stored.id] = "waiting for the server to restart";
    } else if (std::string shortage =
                   job.run ? "" : workshop_.devices().shortage(job.kind, job.target);
               !shortage.empty()) {
      news.wait_reasons[stored.id] = std::move(shortage);
    } else if (stored.crashes >= kCrashesOfSuspect || !straggles(job)) {
      claims.push_back({.job = stored.id,
                        .pool = job.pool,
                        .users = stored.users.empty() ? std::vector<std::string>(1) : stored.users,
                        .stage = stage_of(job),
                        .suspect = stored.crashes >= kCrashesOfSuspect});
    }
  }

  Turns turns = share_.decide(claims);
  for (const int64_t id : turns.start) start(id, jobs_[id]);
  for (const int64_t id : turns.give_way) {
    log_info("job_giving_way", {{"job", id}});
    if (std::optional<Run>& run = jobs_[id].run) {
      run->must_give_way = true;
      run->leave_if_due();
    }
  }
  news.wait_reasons.merge(turns.wait_reasons);
  for (const db::OwnedJob& stored : owned) {
    const auto reason = news.wait_reasons.find(stored.id);
    if (reason != news.wait_reasons.end() && reason->second == stored.wait_reason) {
      news.wait_reasons.erase(reason);
    }
  }
  return news;
}

Claim::Stage JobRunner::stage_of(const Job& job) const {
  if (!job.run) return Claim::Stage::kWaiting;
  if (job.run->must_give_way || job.run->drain.stop_requested()) return Claim::Stage::kLeaving;
  return Clock::now() - job.run->start >= options_.turn ? Claim::Stage::kOverdue
                                                        : Claim::Stage::kRunning;
}

void JobRunner::store(const News& news) {
  if (news.wait_reasons.empty() && news.failures.empty()) return;
  {
    db::Transaction transaction = workshop_.database().write();
    for (const auto& [id, reason] : news.wait_reasons) {
      if (db::hold_job(transaction, owner_, id)) db::mark_waiting(transaction, id, reason);
    }
    for (const auto& [id, error] : news.failures) {
      if (!db::hold_job(transaction, owner_, id)) continue;
      db::end_job(transaction, id, v1::JOB_STATE_FAILED, error);
    }
    transaction.commit();
  }
  for (const auto& [id, reason] : news.wait_reasons) {
    // Each start moves every job up the queue.
    log_event(reason.starts_with(kWaitingForTurn) ? LogLevel::kDebug : LogLevel::kInfo,
              "job_waiting", {{"job", id}, {"reason", reason}});
  }
  listeners_.on_change();
}

// A job stays in `jobs_` until its thread has been joined.
void JobRunner::start(int64_t id, Job& job) {
  Run& started = job.run.emplace();
  const auto work = [this, id, &job, &started] {
    std::optional<Setback> setback = run(id, started);
    {
      const std::lock_guard lock(mutex_);
      job.setback = std::move(setback);
      started.ended = true;
    }
    listeners_.on_change();
    listeners_.on_vacancy();
  };
  try {
    started.thread = std::jthread(work);
  } catch (const std::system_error&) {
    job.run.reset();
    throw;
  }
}

std::optional<JobRunner::Setback> JobRunner::run(int64_t id, Run& run) {
  const auto on_trial = [&] {
    const std::lock_guard lock(mutex_);
    run.has_stored_trial = true;
    run.leave_if_due();
  };
  try {
    RunningJob job(workshop_, owner_, id,
                   {run.stop.get_token(), run.drain.get_token(), limits_, options_.many_stages,
                    listeners_.on_change, on_trial});
    run_job(job);
    return std::nullopt;
  } catch (const CancelledError&) {
    return std::nullopt;  // it is queued again if it is still the owner's
  } catch (const measure::NoWorkerError& error) {
    return Setback{lang::decode_source(error.what()), Clock::now() + kWorkerPause};
  } catch (const std::exception& error) {
    if (run.stop.stop_requested()) return std::nullopt;
    const std::string reason = lang::decode_source(error.what());
    const std::string_view awaited = cure_for(error);
    if (!waits_for_disk_ || awaited.empty()) return Setback{reason};
    log_error("job_paused", {{"job", id}, {"error", reason}});
    return Setback{fmt::format("waiting for {}: {}", awaited, reason),
                   Clock::now() + options_.disk_pause};
  }
}

void JobRunner::join_ended_runs() {
  std::vector<std::jthread> threads;  // joined after the lock is released
  const std::lock_guard lock(mutex_);
  for (auto& [id, job] : jobs_) {
    if (!job.run || !job.run->ended) continue;
    threads.push_back(std::move(job.run->thread));
    job.run.reset();
    job.ranking = 0;  // the run may have settled a device that was left open
  }
}

}  // namespace tctune::server
