#include "db/export.h"

#include <algorithm>
#include <map>

#include "db/rows.h"
#include "db/stages.h"

namespace tctune::db {
namespace {

using Emit = std::function<void(const v1::ArchiveRecord&)>;

// From the columns of read_bundle, and then `trusted`.
void fill_bundle(const Rows& row, v1::ArchivedBundle& archived) {
  *archived.mutable_bundle() = read_bundle(row);
  archived.set_trusted(row.integer(4) != 0);
}

void fill_toolchain(const Toolchain& toolchain, v1::Toolchain& archived) {
  archived.set_generator(toolchain.generator);
  archived.set_nvrtc(toolchain.nvrtc);
}

// Nobody must resume a job in another database, so one that has not ended travels as cancelled.
v1::ArchivedJob archive_job(Transaction& transaction, int64_t id) {
  Rows row = transaction->query(
      "SELECT uid, description, iif(ended = 0, ?, state), error, created, "
      "iif(ended = 0, renewed, ended), elapsed, results_retimed FROM jobs WHERE id = ?",
      v1::JOB_STATE_CANCELLED, id);
  row.next();
  v1::ArchivedJob job;
  job.set_uid(row.bytes(0));
  *job.mutable_description() = row.message<v1::Job>(1);
  job.set_state(static_cast<v1::JobState>(row.integer(2)));
  job.set_error(row.bytes(3));
  job.set_created(row.integer(4));
  job.set_ended(row.integer(5));
  job.set_elapsed(row.integer(6));
  job.set_results_retimed(static_cast<int32_t>(row.integer(7)));
  return job;
}

// Among the trials of a stage, a job is a search of that stage alone. The rest of its program is no
// part of the stage's problem, which may be exported without it.
void narrow_to_stage(Transaction& transaction, int64_t job, const std::string& key,
                     v1::ArchivedJob& archived) {
  const int trials = count_stage_trials(transaction, job)[key];
  const int64_t all_trials = transaction->integer(
      "SELECT count(*) FROM trials INDEXED BY trials_by_job WHERE job = ? AND NOT retimed", job);
  archived.set_elapsed(archived.elapsed() * trials / std::max<int64_t>(all_trials, 1));
  v1::Job& description = *archived.mutable_description();
  auto [name, problem] = describe_problem(transaction, key);
  description.set_key(key);
  description.set_name(name);
  description.clear_warnings();
  description.clear_stages();
  v1::StartJobRequest& request = *description.mutable_request();
  *request.mutable_problem() = std::move(problem);
  request.clear_options();
  request.clear_seconds();
  request.set_trials(std::max(trials, 1));
}

// Returns each trial's position by its id.
std::map<int64_t, int> archive_trials(Transaction& transaction, int64_t id,
                                      v1::ArchivedRanking& ranking) {
  std::map<int64_t, int> trials;
  std::map<int64_t, int> jobs;
  Rows rows = transaction->query(
      "SELECT id, job, record, generator, nvrtc, standing, retimed, created FROM trials "
      "WHERE ranking = ? ORDER BY id",
      id);
  while (rows.next()) {
    trials[rows.integer(0)] = ranking.trials_size();
    const auto [job, is_new] = jobs.emplace(rows.integer(1), ranking.jobs_size());
    if (is_new) {
      v1::ArchivedJob& added = *ranking.add_jobs() = archive_job(transaction, job->first);
      const std::string stage = stage_of_ranking(transaction, job->first, id);
      if (!stage.empty()) narrow_to_stage(transaction, job->first, stage, added);
    }
    v1::ArchivedTrial& archived = *ranking.add_trials();
    v1::Trial& trial = *archived.mutable_trial() = rows.message<v1::Trial>(2);
    trial.clear_id();
    trial.clear_job();
    trial.clear_create_time();
    trial.clear_phases();
    archived.set_job(job->second);
    fill_toolchain({static_cast<int>(rows.integer(3)), rows.bytes(4)},
                   *archived.mutable_toolchain());
    archived.set_standing(static_cast<int32_t>(rows.integer(5)));
    archived.set_retimed(rows.integer(6) != 0);
    archived.set_created(rows.integer(7));
  }
  return trials;
}

void export_ranking(Transaction& transaction, const Ranking& stored, const Emit& emit) {
  v1::ArchiveRecord record;
  v1::ArchivedRanking& ranking = *record.mutable_ranking();
  *ranking.mutable_target() = stored.target;
  ranking.set_kind(stored.kind);
  ranking.set_driver(stored.conditions.driver);
  ranking.set_method(stored.conditions.method);
  fill_toolchain(stored.conditions.toolchain, *ranking.mutable_toolchain());
  ranking.set_keep(stored.keep);
  ranking.set_default_source_hash(stored.default_source_hash);
  ranking.set_last_used(
      transaction->integer("SELECT last_used FROM rankings WHERE id = ?", stored.id));
  const std::map<int64_t, int> positions = archive_trials(transaction, stored.id, ranking);
  emit(record);

  Rows rows = transaction->query(
      "SELECT manifest, source, ptx, cubin, trusted, trial FROM bundles WHERE ranking = ? "
      "ORDER BY trial",
      stored.id);
  while (rows.next()) {
    fill_bundle(rows, *record.mutable_bundle());
    record.mutable_bundle()->set_trial(positions.at(rows.integer(5)));
    emit(record);
  }
}

}  // namespace

std::vector<ListedProblem> list_problems(Transaction& transaction) {
  Rows rows = transaction->query(
      "SELECT key, program_key, sizes FROM problems WHERE id IN (SELECT problem FROM rankings "
      "WHERE trial_count > 0 "
      "UNION SELECT problem FROM locks UNION SELECT problem FROM seeds) ORDER BY key");
  std::vector<ListedProblem> problems;
  while (rows.next()) {
    problems.push_back({rows.bytes(0), rows.bytes(1), read_numbers(rows.bytes(2))});
  }
  return problems;
}

void export_problem(Transaction& transaction, const std::string& key, const Emit& emit) {
  const int64_t id = transaction->integer("SELECT id FROM problems WHERE key = ?", key);
  v1::ArchiveRecord record;
  record.mutable_problem()->set_key(key);
  *record.mutable_problem()->mutable_problem() = describe_problem(transaction, key).second;
  for (Rows rows = transaction->query("SELECT seed FROM seeds WHERE problem = ? ORDER BY id", id);
       rows.next();) {
    *record.mutable_problem()->add_seeds() = rows.message<v1::Seed>(0);
  }
  emit(record);

  for (Rows rows = transaction->query(
           "SELECT manifest, source, ptx, cubin, trusted FROM locks WHERE problem = ? ORDER BY id",
           id);
       rows.next();) {
    fill_bundle(rows, *record.mutable_locked());
    emit(record);
  }
  // Oldest first, so that where their times are equal they are still stored in this order.
  const std::vector<Ranking> rankings = rankings_of_problem(transaction, key);
  for (auto ranking = rankings.rbegin(); ranking != rankings.rend(); ++ranking) {
    export_ranking(transaction, *ranking, emit);
  }
}

}  // namespace tctune::db
