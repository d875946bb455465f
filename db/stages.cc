#include "db/stages.h"

#include "tctune/v1/job.pb.h"

namespace tctune::db {

std::map<std::string, int> count_stage_trials(Transaction& transaction, int64_t job) {
  std::map<std::string, int> counts;
  Rows rows = transaction->query(
      "SELECT ranking, count(*) FROM trials INDEXED BY trials_by_job "
      "WHERE job = ? AND NOT retimed GROUP BY ranking",
      job);
  while (rows.next()) {
    const std::string key = stage_of_ranking(transaction, job, rows.integer(0));
    if (!key.empty()) counts[key] += static_cast<int>(rows.integer(1));
  }
  return counts;
}

std::string stage_of_ranking(Transaction& transaction, int64_t job, int64_t ranking) {
  Rows row = transaction->query(
      "SELECT key FROM rankings JOIN problems ON problems.id = problem WHERE rankings.id = ? "
      "AND problem != (SELECT problem FROM jobs JOIN rankings AS own ON own.id = ranking "
      "WHERE jobs.id = ?)",
      ranking, job);
  return row.next() ? row.bytes(0) : "";
}

std::set<std::string> stages_of_problem(Transaction& transaction, const std::string& key) {
  Rows rows = transaction->query(
      "SELECT description FROM problems JOIN rankings ON problem = problems.id "
      "JOIN jobs ON ranking = rankings.id WHERE key = ?",
      key);
  std::set<std::string> keys;
  while (rows.next()) {
    const auto job = rows.message<v1::Job>(0);
    for (const v1::JobStage& stage : job.stages()) keys.insert(stage.key());
  }
  return keys;
}

}  // namespace tctune::db
