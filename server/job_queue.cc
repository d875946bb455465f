#include "server/job_queue.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "codegen/lang/front_end.h"
#include "proto/error.h"
#include "server/tuning_job.h"

namespace tctune::server {
namespace {

// How often the database is asked what other processes have done.
constexpr std::chrono::milliseconds kPollInterval(100);
constexpr int kRenewalsPerLease = 5;

std::string unique_owner_name() {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}", getpid(), random(), random());
}

}  // namespace

JobQueue::JobQueue(Workshop& workshop, JobQueueOptions options)
    : workshop_(workshop), options_(options), owner_{unique_owner_name(), options.lease} {
  if (options.running_jobs <= 0) {
    throw InputError(
        fmt::format("the number of running jobs must be above zero, not {}", options.running_jobs));
  }
  threads_.emplace_back([this](const std::stop_token& stop) { tend(stop); });
}

JobQueue::~JobQueue() { shut_down(); }

int64_t JobQueue::submit(const AcceptedJob& job) {
  const std::lock_guard admission(admission_mutex_);
  if (shut_down_) throw ShutdownError();
  db::Transaction transaction = workshop_.database().write();
  const int64_t id = store_job(transaction, owner_, job);
  transaction.commit();
  enqueue({id});
  return id;
}

void JobQueue::cancel(int64_t id) {
  {
    db::Transaction transaction = workshop_.database().write();
    db::end_job(transaction, id, v1::JOB_STATE_CANCELLED);
    transaction.commit();
  }
  stop_lost_jobs();
  note_change();
}

void JobQueue::start_resuming() {
  {
    const std::scoped_lock lock(admission_mutex_, mutex_);
    resuming_ = true;
  }
  resume_abandoned();
  note_change();
}

void JobQueue::resume_abandoned() {
  const std::lock_guard admission(admission_mutex_);
  if (!resuming_ || shut_down_) return;
  db::Database& database = workshop_.database();
  if (db::Transaction look = database.read(); db::abandoned_jobs(look, owner_).empty()) return;
  db::Transaction transaction = database.write();
  const std::vector<int64_t> ids = db::take_abandoned_jobs(transaction, owner_);
  transaction.commit();
  enqueue(ids);
}

void JobQueue::add_unstored_failure(db::StoredJob& job) {
  const std::lock_guard lock(mutex_);
  const auto failure = unstored_failures_.find(job.id);
  if (failure == unstored_failures_.end() || job.job.has_end_time()) return;
  job.job.set_state(v1::JOB_STATE_FAILED);
  job.job.set_error(failure->second);
  job.job.clear_activity();
}

uint64_t JobQueue::revision() {
  const std::lock_guard lock(mutex_);
  if (shut_down_) throw ShutdownError();
  return revision_;
}

void JobQueue::wait_for_change(uint64_t seen, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, kPollInterval, [&] { return revision_ != seen || shut_down_; });
}

void JobQueue::shut_down() {
  std::vector<std::jthread> threads;
  {
    const std::scoped_lock lock(admission_mutex_, mutex_);
    if (std::exchange(shut_down_, true)) return;
    threads = std::move(threads_);
  }
  changed_.notify_all();
  const bool had_jobs = threads.size() > 1;
  for (std::jthread& thread : threads) thread.request_stop();
  threads.clear();
  try {
    if (had_jobs) let_go_of_jobs();
  } catch (const std::exception&) {
    // Their leases will lapse, which leaves them abandoned.
  }
}

void JobQueue::enqueue(const std::vector<int64_t>& ids) {
  const std::lock_guard lock(mutex_);
  queued_.insert(queued_.end(), ids.begin(), ids.end());
  const size_t workers = std::min<size_t>(options_.running_jobs, queued_.size() + running_.size());
  while (threads_.size() - 1 < workers) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  ++revision_;
  changed_.notify_all();
}

void JobQueue::note_change() {
  const std::lock_guard lock(mutex_);
  ++revision_;
  changed_.notify_all();
}

void JobQueue::work(const std::stop_token& stop) {
  // A job that was lost and taken back must wait until its earlier run has stopped.
  const auto next = [this] {
    return std::ranges::find_if(queued_, [this](int64_t id) { return !running_.contains(id); });
  };
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return next() != queued_.end(); }) && !shut_down_) {
    const int64_t id = *next();
    queued_.erase(next());
    std::stop_source job_stop = running_[id];
    lock.unlock();
    {
      const std::stop_callback at_shutdown(stop, [&job_stop] { job_stop.request_stop(); });
      run(id, job_stop.get_token());
    }
    lock.lock();
    running_.erase(id);
    ++revision_;
    changed_.notify_all();
  }
}

void JobQueue::run(int64_t id, const std::stop_token& stop) {
  try {
    run_job(workshop_, owner_, id, stop, [this] { note_change(); });
    return;
  } catch (const CancelledError&) {
    return;
  } catch (const std::exception& error) {
    if (stop.stop_requested()) return;
    const std::lock_guard lock(mutex_);
    unstored_failures_[id] = lang::decode_source(error.what());
  }
  try {
    store_failures();
  } catch (const std::exception&) {
    // tend() tries again, and until then add_unstored_failure() tells the job's watchers.
  }
}

void JobQueue::tend(const std::stop_token& stop) {
  const auto has_jobs = [this] {
    return !queued_.empty() || !running_.empty() || !unstored_failures_.empty();
  };
  auto renewal = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return resuming_ || has_jobs(); })) {
    changed_.wait_for(lock, stop, kPollInterval, [] { return false; });
    if (stop.stop_requested()) return;
    const bool renew = has_jobs() && std::chrono::steady_clock::now() >= renewal;
    lock.unlock();
    try {
      stop_lost_jobs();
      if (renew) {
        store_failures();
        db::Transaction transaction = workshop_.database().write();
        db::renew_leases(transaction, owner_);
        transaction.commit();
        renewal = std::chrono::steady_clock::now() + options_.lease / kRenewalsPerLease;
      }
      resume_abandoned();
    } catch (const std::exception&) {
      // The next round tries again. A lasting fault fails each job at its next trial.
    }
    lock.lock();
  }
}

void JobQueue::stop_lost_jobs() {
  std::unique_lock lock(mutex_);
  // Copied before the database is read, so a job that starts in between is not taken for lost.
  std::map<int64_t, std::stop_source> running = running_;
  lock.unlock();
  if (running.empty()) return;
  db::Transaction transaction = workshop_.database().read();
  for (const int64_t id : db::owned_jobs(transaction, owner_)) running.erase(id);
  for (auto& [id, job_stop] : running) job_stop.request_stop();
}

void JobQueue::store_failures() {
  std::unique_lock lock(mutex_);
  const std::map<int64_t, std::string> failures = unstored_failures_;
  lock.unlock();
  if (failures.empty()) return;
  db::Transaction transaction = workshop_.database().write();
  for (const auto& [id, error] : failures) {
    if (db::hold_job(transaction, owner_, id)) {
      db::end_job(transaction, id, v1::JOB_STATE_FAILED, error);
    }
  }
  transaction.commit();
  lock.lock();
  for (const auto& [id, error] : failures) unstored_failures_.erase(id);
}

void JobQueue::let_go_of_jobs() {
  store_failures();
  db::Transaction transaction = workshop_.database().write();
  if (resuming_) {
    db::release_jobs(transaction, owner_);
  } else {
    for (const int64_t id : db::owned_jobs(transaction, owner_)) {
      db::end_job(transaction, id, v1::JOB_STATE_CANCELLED);
    }
  }
  transaction.commit();
}

}  // namespace tctune::server
