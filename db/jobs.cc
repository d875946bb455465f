#include "db/jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "db/job_requests.h"
#include "db/rows.h"
#include "db/timestamp.h"

namespace tctune::db {
namespace {

constexpr std::array<std::pair<v1::Outcome, const char*>, 6> kOutcomeKeys = {{
    {v1::OUTCOME_OK, "ok"},
    {v1::OUTCOME_INFEASIBLE, "infeasible"},
    {v1::OUTCOME_COMPILE_ERROR, "compile_error"},
    {v1::OUTCOME_WRONG_RESULT, "wrong_result"},
    {v1::OUTCOME_FAULT, "fault"},
    {v1::OUTCOME_TIMEOUT, "timeout"},
}};

// A job's running time as of parameter 1. It stopped counting if the lease lapsed.
const std::string& elapsed_now() {
  static const std::string sql =
      fmt::format("elapsed + iif(state = {} AND lease_until > ?1, max(?1 - renewed, 0), 0)",
                  static_cast<int>(v1::JOB_STATE_RUNNING));
  return sql;
}

// Parameter 1 is the time, and 2 is the viewer.
constexpr std::string_view kIsAbandoned = "ended = 0 AND lease_until <= ?1 AND owner != ?2";

std::string select_jobs(std::string_view condition) {
  return fmt::format(
      "SELECT description, id, state, {}, {}, activity, error, created, ended, ranking, "
      "inherited_trial, progress, results_retimed FROM jobs WHERE {}",
      kIsAbandoned, elapsed_now(), condition);
}

// Parameter 1 is the time, 2 the owner and 3 the length of the lease.
std::string renew_where(std::string_view condition) {
  return fmt::format(
      "UPDATE jobs SET elapsed = {}, renewed = ?1, lease_until = ?1 + ?3 "
      "WHERE ended = 0 AND owner = ?2 AND {}",
      elapsed_now(), condition);
}

void count_trials(Transaction& transaction, int64_t id, v1::Job& job) {
  for (const auto& [outcome, key] : kOutcomeKeys) {
    const auto count = static_cast<int32_t>(transaction->integer(
        "SELECT trials FROM job_outcomes WHERE job = ? AND outcome = ?", id, outcome));
    (*job.mutable_outcomes())[key] = count;
    job.set_trials_run(job.trials_run() + count);
  }
}

std::optional<StoredTrial> find_best(Transaction& transaction, int64_t id, int64_t ranking,
                                     int64_t inherited) {
  const int64_t own = transaction->integer(
      "SELECT id FROM trials INDEXED BY trials_by_outcome "
      "WHERE job = ? AND retimed = 0 AND outcome = ? AND ranking = ? "
      "ORDER BY standing, time_us, id LIMIT 1",
      id, v1::OUTCOME_OK, ranking);
  return find_trial(transaction,
                    transaction->integer("SELECT id FROM trials WHERE id IN (?, ?) AND outcome = ? "
                                         "ORDER BY standing, time_us, id LIMIT 1",
                                         own, inherited, v1::OUTCOME_OK));
}

StoredJob read_job(Transaction& transaction, const Rows& row) {
  StoredJob stored = {.id = row.integer(1), .job = row.message<v1::Job>(0)};
  v1::Job& job = stored.job;
  job.set_job(std::to_string(stored.id));
  job.set_state(row.integer(3) != 0 ? v1::JOB_STATE_ABANDONED
                                    : static_cast<v1::JobState>(row.integer(2)));
  job.set_elapsed_seconds(row.real(4) / 1000);
  if (job.state() == v1::JOB_STATE_RUNNING) job.set_activity(row.bytes(5));
  if (job.state() == v1::JOB_STATE_QUEUED) job.set_wait_reason(row.bytes(5));
  job.set_error(row.bytes(6));
  *job.mutable_create_time() = to_timestamp(row.integer(7));
  if (row.integer(8) != 0) *job.mutable_end_time() = to_timestamp(row.integer(8));
  job.set_progress(job.state() == v1::JOB_STATE_SUCCEEDED ? 1 : row.real(11));
  job.set_results_retimed(static_cast<int32_t>(row.integer(12)));
  count_trials(transaction, stored.id, job);
  job.set_user(first_user_of_job(transaction, stored.id));
  for (const std::string& user : users_of_job(transaction, stored.id)) {
    if (!user.empty()) job.add_users(user);
  }
  stored.best = find_best(transaction, stored.id, row.integer(9), row.integer(10));
  return stored;
}

std::vector<StoredJob> read_jobs(Transaction& transaction, Rows rows) {
  std::vector<StoredJob> jobs;
  while (rows.next()) jobs.push_back(read_job(transaction, rows));
  return jobs;
}

// Sorting here keeps SQLite on the index of unfinished jobs.
std::vector<int64_t> read_ids(Rows rows) {
  std::vector<int64_t> ids;
  while (rows.next()) ids.push_back(rows.integer(0));
  std::sort(ids.begin(), ids.end());
  return ids;
}

void set_state(Transaction& transaction, int64_t id, v1::JobState state,
               std::string_view activity) {
  transaction->execute("UPDATE jobs SET state = ?, activity = ? WHERE id = ?", state, activity, id);
}

// Selects ids through an index that holds little else, however rare the filter's jobs are.
// Parameter 1 is the time, 2 the viewer, 3 the id to stay below, 4 the state, 5 the user and 6 the
// count.
std::string select_page(const JobFilter& filter) {
  constexpr std::string_view kJobs = "SELECT id FROM jobs {} id < ?3 ORDER BY id DESC LIMIT ?6";
  constexpr std::string_view kRequests =
      "SELECT DISTINCT job FROM job_requests INDEXED BY {} user = ?5 AND job < ?3 "
      "ORDER BY job DESC LIMIT ?6";
  switch (filter.state) {
    case v1::JOB_STATE_UNSPECIFIED:
      return filter.user.empty() ? fmt::format(kJobs, "WHERE")
                                 : fmt::format(kRequests, "job_requests_by_user WHERE");
    case v1::JOB_STATE_SUCCEEDED:
    case v1::JOB_STATE_FAILED:
    case v1::JOB_STATE_CANCELLED:
      return filter.user.empty()
                 ? fmt::format(kJobs, "INDEXED BY jobs_by_state WHERE state = ?4 AND")
                 : fmt::format(kRequests, "job_requests_by_ending WHERE ending = ?4 AND");
    default:
      return fmt::format(
          kJobs, fmt::format("INDEXED BY jobs_unfinished WHERE ended = 0 AND iif({}, {}, state) = "
                             "?4 AND (?5 = '' OR EXISTS (SELECT 1 FROM job_requests "
                             "WHERE job = jobs.id AND user = ?5)) AND",
                             kIsAbandoned, static_cast<int>(v1::JOB_STATE_ABANDONED)));
  }
}

}  // namespace

int64_t add_job(Transaction& transaction, const Owner& owner, int64_t ranking,
                const v1::Job& description, std::string_view work_key) {
  return transaction->integer(
      "INSERT INTO jobs (created, renewed, lease_until, ranking, state, owner, description, "
      "work_key, uid) VALUES (?1, ?1, ?1 + ?2, ?3, ?4, ?5, ?6, ?7, lower(hex(randomblob(16)))) "
      "RETURNING id",
      transaction.now(), owner.lease.count(), ranking, v1::JOB_STATE_QUEUED, owner.name,
      description, work_key);
}

v1::Job description_of_job(Transaction& transaction, int64_t id) {
  Rows row = transaction->query("SELECT description FROM jobs WHERE id = ?", id);
  return row.next() ? row.message<v1::Job>(0) : v1::Job();
}

void redescribe_job(Transaction& transaction, int64_t id, const v1::Job& description,
                    std::string_view work_key) {
  transaction->execute("UPDATE jobs SET description = ?, work_key = ? WHERE id = ?", description,
                       work_key, id);
}

void describe_stages(Transaction& transaction, int64_t id,
                     const std::vector<v1::JobStage>& stages) {
  v1::Job description = description_of_job(transaction, id);
  description.mutable_stages()->Assign(stages.begin(), stages.end());
  transaction->execute("UPDATE jobs SET description = ? WHERE id = ?", description, id);
}

std::optional<int64_t> find_unfinished_job(Transaction& transaction, std::string_view work_key) {
  const int64_t id = transaction->integer(
      "SELECT id FROM jobs INDEXED BY jobs_by_work WHERE work_key = ? AND ended = 0 ORDER BY id",
      work_key);
  return id == 0 ? std::nullopt : std::optional(id);
}

int64_t count_queued_jobs(Transaction& transaction) {
  return transaction->integer("SELECT count(*) FROM jobs WHERE state = ?", v1::JOB_STATE_QUEUED);
}

int64_t count_queued_jobs_of(Transaction& transaction, std::string_view user) {
  return transaction->integer(
      "SELECT count(*) FROM jobs WHERE state = ? AND EXISTS (SELECT 1 FROM job_requests "
      "WHERE job = jobs.id AND user = ? AND NOT withdrawn)",
      v1::JOB_STATE_QUEUED, user);
}

std::optional<StoredJob> find_job(Transaction& transaction, const Owner& viewer, int64_t id) {
  static const std::string sql = select_jobs("id = ?3");
  Rows rows = transaction->query(sql, transaction.now(), viewer.name, id);
  if (!rows.next()) return std::nullopt;
  return read_job(transaction, rows);
}

std::vector<StoredJob> list_jobs(Transaction& transaction, const Owner& viewer, int64_t below_id,
                                 int count, const JobFilter& filter) {
  const std::string sql =
      select_jobs(fmt::format("id IN ({}) ORDER BY id DESC", select_page(filter)));
  return read_jobs(transaction, transaction->query(sql, transaction.now(), viewer.name, below_id,
                                                   filter.state, filter.user, count));
}

std::vector<StoredJob> jobs_of_ranking(Transaction& transaction, int64_t ranking) {
  static const std::string sql = select_jobs("ranking = ?3 ORDER BY created, id");
  return read_jobs(transaction,
                   transaction->query(sql, transaction.now(), std::string_view("nobody"), ranking));
}

bool hold_job(Transaction& transaction, const Owner& owner, int64_t id) {
  static const std::string sql = renew_where("id = ?4");
  return transaction->execute(sql, transaction.now(), owner.name, owner.lease.count(), id) != 0;
}

void mark_running(Transaction& transaction, int64_t id, std::string_view activity) {
  set_state(transaction, id, v1::JOB_STATE_RUNNING, activity);
}

void mark_waiting(Transaction& transaction, int64_t id, std::string_view reason) {
  set_state(transaction, id, v1::JOB_STATE_QUEUED, reason);
}

void begin_job(Transaction& transaction, int64_t id, int64_t ranking) {
  transaction->execute(
      "UPDATE jobs SET state = ?1, inherited_trial = iif(ranking = ?2, inherited_trial, 0), "
      "ranking = ?2 WHERE id = ?3",
      v1::JOB_STATE_RUNNING, ranking, id);
  enter_ranking(transaction, id, ranking);
}

void enter_ranking(Transaction& transaction, int64_t id, int64_t ranking) {
  transaction->execute("UPDATE rankings SET last_job = max(last_job, ?) WHERE id = ?", id, ranking);
  note_use(transaction, ranking);
}

void set_activity(Transaction& transaction, int64_t id, std::string_view activity) {
  transaction->execute("UPDATE jobs SET activity = ? WHERE id = ?", activity, id);
}

void raise_progress(Transaction& transaction, int64_t id, double progress) {
  transaction->execute("UPDATE jobs SET progress = max(progress, min(?, 1.0)) WHERE id = ?",
                       progress, id);
}

void forget_crashes(Transaction& transaction, int64_t id) {
  transaction->execute("UPDATE jobs SET crashes = 0 WHERE id = ? AND crashes > 0", id);
}

void count_retimed(Transaction& transaction, int64_t id, int results) {
  transaction->execute("UPDATE jobs SET results_retimed = results_retimed + ? WHERE id = ?",
                       results, id);
}

void inherit_result(Transaction& transaction, int64_t id, int64_t trial) {
  transaction->execute("UPDATE jobs SET inherited_trial = ? WHERE id = ?", trial, id);
}

void end_job(Transaction& transaction, int64_t id, v1::JobState state, std::string_view error) {
  static const std::string sql = fmt::format(
      "UPDATE jobs SET elapsed = {}, ended = ?1, state = ?2, error = ?3 "
      "WHERE id = ?4 AND ended = 0",
      elapsed_now());
  if (transaction->execute(sql, transaction.now(), state, error, id) == 0) return;
  transaction->execute("UPDATE job_requests SET ending = ? WHERE job = ?", state, id);
}

std::vector<OwnedJob> owned_jobs(Transaction& transaction, const Owner& owner) {
  Rows rows = transaction->query(
      "SELECT id, ranking, state, activity, crashes FROM jobs INDEXED BY jobs_unfinished "
      "WHERE ended = 0 AND owner = ? ORDER BY id",
      owner.name);
  std::vector<OwnedJob> jobs;
  while (rows.next()) {
    const bool running = rows.integer(2) == v1::JOB_STATE_RUNNING;
    jobs.push_back({.id = rows.integer(0),
                    .ranking = rows.integer(1),
                    .running = running,
                    .wait_reason = running ? "" : rows.bytes(3),
                    .crashes = static_cast<int>(rows.integer(4)),
                    .users = users_of_job(transaction, rows.integer(0))});
  }
  return jobs;
}

std::vector<int64_t> abandoned_jobs(Transaction& transaction, const Owner& viewer) {
  static const std::string sql = fmt::format(
      "SELECT id FROM jobs INDEXED BY jobs_unfinished WHERE {} AND (?3 OR EXISTS "
      "(SELECT 1 FROM job_requests WHERE job = jobs.id AND holder = ?2 AND NOT withdrawn))",
      kIsAbandoned);
  return read_ids(transaction->query(sql, transaction.now(), viewer.name, viewer.takes_any_job));
}

std::vector<int64_t> take_abandoned_jobs(Transaction& transaction, const Owner& owner) {
  std::vector<int64_t> ids = abandoned_jobs(transaction, owner);
  for (const int64_t id : ids) {
    // A job that was released has no owner, and so nobody died with it.
    transaction->execute(
        "UPDATE jobs SET crashes = crashes + (state = ? AND owner != ''), owner = ?, state = ?, "
        "activity = '' WHERE id = ?",
        v1::JOB_STATE_RUNNING, owner.name, v1::JOB_STATE_QUEUED, id);
  }
  renew_leases(transaction, owner);
  return ids;
}

std::vector<std::string> other_owners(Transaction& transaction, const Owner& viewer) {
  Rows rows = transaction->query(
      "SELECT DISTINCT owner FROM jobs INDEXED BY jobs_unfinished "
      "WHERE ended = 0 AND owner != ? AND lease_until > ?",
      viewer.name, transaction.now());
  std::vector<std::string> names;
  while (rows.next()) names.push_back(rows.bytes(0));
  return names;
}

void expire_leases(Transaction& transaction, std::string_view owner) {
  transaction->execute("UPDATE jobs SET lease_until = 0 WHERE ended = 0 AND owner = ?", owner);
}

void renew_leases(Transaction& transaction, const Owner& owner) {
  static const std::string sql = renew_where("TRUE");
  transaction->execute(sql, transaction.now(), owner.name, owner.lease.count());
}

void release_jobs(Transaction& transaction, const Owner& owner) {
  renew_leases(transaction, owner);  // brings the running times up to date
  transaction->execute("UPDATE jobs SET owner = '', lease_until = 0 WHERE ended = 0 AND owner = ?",
                       owner.name);
}

}  // namespace tctune::db
