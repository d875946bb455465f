#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "db/jobs.h"
#include "server/job_request.h"
#include "server/workshop.h"

namespace tctune::server {

// The call came, or was still going, when the service shut down.
class ShutdownError : public std::runtime_error {
 public:
  ShutdownError() : std::runtime_error("the server is shutting down") {}
};

struct JobQueueOptions {
  int running_jobs = 2;
  // How long after its owner's death a job counts as abandoned.
  std::chrono::milliseconds lease{10'000};
};

// This process's jobs: it runs a few at a time in the order of their arrival, keeps their leases,
// and stops those that any process cancels. Thread-safe.
class JobQueue {
 public:
  JobQueue(Workshop& workshop, JobQueueOptions options);
  ~JobQueue();

  const db::Owner& owner() const { return owner_; }

  // Stores and queues a job, and returns its id. Throws ShutdownError.
  int64_t submit(const AcceptedJob& job);

  // Cancels a job of any owner.
  void cancel(int64_t id);

  // From now on this queue takes over abandoned jobs, and at shutdown leaves its own for the next.
  void start_resuming();
  // Takes them now, if this queue resumes jobs.
  void resume_abandoned();

  // Shows a job as failed if it did fail here, but the database could not take the news.
  void add_unstored_failure(db::StoredJob& job);

  // A number that grows when one of this process's jobs changes. Throws ShutdownError.
  uint64_t revision();
  // Returns after a change since `seen`, or soon enough to notice one by another process.
  void wait_for_change(uint64_t seen, const std::stop_token& stop);

  void shut_down();

 private:
  void enqueue(const std::vector<int64_t>& ids);
  void note_change();
  void work(const std::stop_token& stop);
  void run(int64_t id, const std::stop_token& stop);
  void tend(const std::stop_token& stop);
  void stop_lost_jobs();
  void store_failures();
  void let_go_of_jobs();

  Workshop& workshop_;
  const JobQueueOptions options_;
  const db::Owner owner_;

  std::mutex admission_mutex_;  // held from storing a job until it is queued; taken first
  std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t revision_ = 0;
  bool resuming_ = false;
  bool shut_down_ = false;
  std::deque<int64_t> queued_;
  std::map<int64_t, std::stop_source> running_;
  std::map<int64_t, std::string> unstored_failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace tctune::server
