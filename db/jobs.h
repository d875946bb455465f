#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "db/database.h"
#include "db/trials.h"
#include "tctune/v1/job.pb.h"

// Jobs as durable rows. An unfinished job belongs to one owner, which keeps renewing its lease.
// Once the lease lapses the job is abandoned, and another owner may take it.
namespace tctune::db {

struct Owner {
  std::string name;  // unique among the processes that share the database
  std::chrono::milliseconds lease{10'000};
  // Otherwise it takes over only the jobs for which it holds a request.
  bool takes_any_job = true;
};

struct StoredJob {
  int64_t id = 0;
  v1::Job job;  // everything but `best`, `request_id` and `joined`
  std::optional<StoredTrial> best;
};

// What an owner needs to know of its unfinished jobs, to decide which of them run.
struct OwnedJob {
  int64_t id = 0;
  int64_t ranking = 0;
  bool running = false;
  std::string wait_reason;
  int crashes = 0;  // owners that died while they ran it, since its last trial
  std::vector<std::string> users;
};

struct JobFilter {
  v1::JobState state = v1::JOB_STATE_UNSPECIFIED;
  std::string user;  // who started or joined it
};

// Queues a job with the request, name, key, device and warnings of `description`. Returns its id.
// Requests with the same `work_key` ask for the same work.
int64_t add_job(Transaction& transaction, const Owner& owner, int64_t ranking,
                const v1::Job& description, std::string_view work_key = {});

// Those five fields alone, and its stages.
v1::Job description_of_job(Transaction& transaction, int64_t id);
// For a job whose device was only a guess when it was added.
void redescribe_job(Transaction& transaction, int64_t id, const v1::Job& description,
                    std::string_view work_key);
// Their `tensors` have canonical names, and their `lines` are positions among the statements.
void describe_stages(Transaction& transaction, int64_t id, const std::vector<v1::JobStage>& stages);

std::optional<int64_t> find_unfinished_job(Transaction& transaction, std::string_view work_key);
int64_t count_queued_jobs(Transaction& transaction);
int64_t count_queued_jobs_of(Transaction& transaction, std::string_view user);

// The viewer is alive, so its own jobs never look abandoned to it.
std::optional<StoredJob> find_job(Transaction& transaction, const Owner& viewer, int64_t id);
// Newest first.
std::vector<StoredJob> list_jobs(Transaction& transaction, const Owner& viewer, int64_t below_id,
                                 int count, const JobFilter& filter = {});
// Oldest first, wherever they ran.
std::vector<StoredJob> jobs_of_ranking(Transaction& transaction, int64_t ranking);

// Renews the lease on one job. False if it has ended or has another owner, and then the caller must
// store nothing more for it. Call this first in each transaction that changes a job or its trials.
[[nodiscard]] bool hold_job(Transaction& transaction, const Owner& owner, int64_t id);

// From now on its time counts, and so does the death of its owner.
void mark_running(Transaction& transaction, int64_t id, std::string_view activity);
void mark_waiting(Transaction& transaction, int64_t id, std::string_view reason);
// Marks it as running. A resumed job's device, and so its ranking, may differ from the first.
void begin_job(Transaction& transaction, int64_t id, int64_t ranking);
// Notes that a job is about to store trials in a ranking, which may be that of one of its stages.
void enter_ranking(Transaction& transaction, int64_t id, int64_t ranking);
void set_activity(Transaction& transaction, int64_t id, std::string_view activity);
void raise_progress(Transaction& transaction, int64_t id, double progress);
void forget_crashes(Transaction& transaction, int64_t id);
void count_retimed(Transaction& transaction, int64_t id, int results);
// Names another job's result, which is this job's best until one of its own ranks higher.
void inherit_result(Transaction& transaction, int64_t id, int64_t trial);

// Gives a job a final state, whoever owns it. Does nothing to one that already has one.
void end_job(Transaction& transaction, int64_t id, v1::JobState state, std::string_view error = {});

// These give unfinished jobs, oldest first.
std::vector<OwnedJob> owned_jobs(Transaction& transaction, const Owner& owner);
// Those that the viewer may take.
std::vector<int64_t> abandoned_jobs(Transaction& transaction, const Owner& viewer);
// Makes them the owner's, and queues them.
std::vector<int64_t> take_abandoned_jobs(Transaction& transaction, const Owner& owner);

// The names of the others whose leases have yet to lapse.
std::vector<std::string> other_owners(Transaction& transaction, const Owner& viewer);
// For an owner that is known to have died.
void expire_leases(Transaction& transaction, std::string_view owner);

void renew_leases(Transaction& transaction, const Owner& owner);
// Abandons the owner's unfinished jobs now.
void release_jobs(Transaction& transaction, const Owner& owner);

}  // namespace tctune::db
