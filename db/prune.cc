#include "db/prune.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "db/jobs.h"
#include "db/rankings.h"
#include "tctune/v1/timing.pb.h"

namespace tctune::db {
namespace {

// Each keeps a transaction to some tens of milliseconds.
constexpr int kRowsPerTransaction = 500;
constexpr int kBinariesPerTransaction = 50;
constexpr std::string_view kFreePages = "PRAGMA incremental_vacuum(512)";

struct DoomedTrial {
  int64_t id = 0;
  int64_t job = 0;
  bool is_result = false;
};

// What goes of one problem. It is chosen without the write lock, and holds at its revision.
struct Plan {
  std::string key;
  Revision revision;
  std::vector<DoomedTrial> trials;
  std::vector<int64_t> jobs;
};

int64_t size_of(Transaction& transaction) {
  return transaction->integer("PRAGMA page_count") * transaction->integer("PRAGMA page_size");
}

// A job carries results over from the problem's other rankings, so it needs them all. The same
// holds for a job that has begun on the problem as a stage of its own.
bool has_unfinished_job(Transaction& transaction, int64_t problem) {
  return transaction->integer(
             "SELECT 1 FROM rankings CROSS JOIN jobs INDEXED BY jobs_by_ranking "
             "ON ranking = rankings.id WHERE problem = ?1 AND ended = 0 UNION ALL "
             "SELECT 1 FROM jobs INDEXED BY jobs_unfinished WHERE ended = 0 AND EXISTS "
             "(SELECT 1 FROM rankings CROSS JOIN trials INDEXED BY trials_by_ranking "
             "ON ranking = rankings.id WHERE problem = ?1 AND last_job >= jobs.id AND job = "
             "jobs.id)",
             problem) != 0;
}

bool still_holds(Transaction& transaction, const Plan& plan) {
  return is_current(transaction, plan.revision) &&
         !has_unfinished_job(transaction, plan.revision.problem);
}

// The best source for each set of pins that a job had. It may rank far down, and a list that has
// those pins would not spend the budget to find it again.
std::set<std::string> pinned_winners(Transaction& transaction, int64_t ranking) {
  std::map<std::string, std::tuple<Standing, double, std::string>> best_by_pins;
  for (const StoredJob& stored : jobs_of_ranking(transaction, ranking)) {
    const std::string pins = stored.job.request().options().SerializeAsString();
    if (pins.empty() || !stored.best) continue;
    const Place place = place_of(*stored.best);
    const std::tuple entry(place.standing, place.time_us, stored.best->trial.source_hash());
    auto& best = best_by_pins.emplace(pins, entry).first->second;
    best = std::min(best, entry);
  }
  std::set<std::string> sources;
  for (const auto& [pins, best] : best_by_pins) sources.insert(std::get<std::string>(best));
  return sources;
}

class Pruner {
 public:
  Pruner(Database& database, const PruneRule& rule, const std::stop_token& stop)
      : database_(database), rule_(rule), stop_(stop) {
    Transaction transaction = database_.read();
    pruned_.bytes_before = pruned_.bytes_after = size_of(transaction);
    if (rule.older_than) before_ = transaction.now() - rule.older_than->count();
  }

  Pruned run() {
    if (rule_.cache) prune_cache();
    if (rule_.failed || rule_.is_stale || rule_.keep || rule_.jobs) prune_problems();
    if (!rule_.dry_run) give_space_back();
    return pruned_;
  }

 private:
  void check_stop() const {
    if (stop_.stop_requested()) throw CancelledError();
  }

  void prune_cache() {
    if (rule_.dry_run) {
      pruned_.compilations = database_.read()->integer(
          "SELECT count(*) FROM compilation_uses WHERE used < ?", before_);
      return;
    }
    Transaction transaction = database_.write();
    // Else it could chase a running job's binaries for ever.
    const int64_t last_turn = transaction->integer("SELECT max(turn) FROM compilation_uses");
    while (const int removed = transaction->execute(
               "DELETE FROM compilations WHERE id IN (SELECT compilation FROM compilation_uses "
               "WHERE used < ? AND turn <= ? LIMIT ?)",
               before_, last_turn, kBinariesPerTransaction)) {
      transaction.commit_and_continue();
      pruned_.compilations += removed;
      check_stop();
    }
  }

  void prune_problems() {
    std::vector<Plan> plans;
    size_t rows = 0;
    for (int64_t last = 0;;) {
      std::optional<Plan> plan = plan_after(last);
      if (!plan) break;
      check_stop();
      last = plan->revision.problem;
      const size_t own_rows = plan->trials.size() + plan->jobs.size();
      if (own_rows == 0) continue;
      plans.push_back(*std::move(plan));
      if (rows += own_rows; rows < kRowsPerTransaction) continue;
      carry_out(std::exchange(plans, {}));
      rows = 0;
    }
    if (!plans.empty()) carry_out(std::move(plans));
  }

  std::optional<Plan> plan_after(int64_t last_problem) {
    Transaction transaction = database_.read();
    Rows next = transaction->query(
        "SELECT key, id, revision FROM problems JOIN revisions ON problem = id WHERE id > ? "
        "ORDER BY id LIMIT 1",
        last_problem);
    if (!next.next()) return std::nullopt;
    Plan plan = {.key = next.bytes(0), .revision = {next.integer(1), next.integer(2)}};
    if (has_unfinished_job(transaction, plan.revision.problem)) {
      ++pruned_.busy_problems;
      return plan;
    }
    Rows rankings = transaction->query("SELECT id, keep FROM rankings WHERE problem = ?",
                                       plan.revision.problem);
    while (rankings.next()) {
      const int64_t ranking = rankings.integer(0);
      const bool stale = rule_.is_stale && rule_.is_stale(transaction, ranking);
      if (stale || rule_.failed) plan_failures(transaction, ranking, plan);
      if (stale || rule_.keep) {
        const int64_t spared = stale ? 0 : rule_.keep.value_or(0);
        plan_results(transaction, ranking, std::max(spared, rankings.integer(1)), plan);
      }
    }
    if (rule_.jobs) plan_jobs(transaction, plan);
    return plan;
  }

  void plan_failures(Transaction& transaction, int64_t ranking, Plan& plan) const {
    Rows rows = transaction->query(
        "SELECT id, job FROM trials WHERE ranking = ? AND created < ? AND outcome IN (?, ?, ?)",
        ranking, before_, v1::OUTCOME_INFEASIBLE, v1::OUTCOME_COMPILE_ERROR, v1::OUTCOME_TIMEOUT);
    while (rows.next()) plan.trials.push_back({rows.integer(0), rows.integer(1), false});
  }

  // The results of one binary go together, and the ranked one last: any that stayed without it
  // would keep the binary from ever ranking again.
  void plan_results(Transaction& transaction, int64_t ranking, int64_t spared, Plan& plan) const {
    const std::set<std::string> pinned = pinned_winners(transaction, ranking);
    Rows binaries = transaction->query(
        "SELECT source_hash, generator, nvrtc, "
        "source_hash = (SELECT default_source_hash FROM rankings WHERE id = ?1) "
        "OR source_hash IN (SELECT source_hash FROM locks WHERE problem = ?2) "
        "FROM trials WHERE ranking = ?1 AND ranked ORDER BY standing, time_us, id "
        "LIMIT -1 OFFSET ?3",
        ranking, plan.revision.problem, spared);
    while (binaries.next()) {
      bool stays = binaries.integer(3) != 0 || pinned.contains(binaries.bytes(0));
      const size_t planned = plan.trials.size();
      Rows twins = transaction->query(
          "SELECT id, job, created FROM trials INDEXED BY trials_by_source WHERE ranking = ? "
          "AND source_hash = ? AND generator = ? AND nvrtc = ? AND outcome = ? ORDER BY id DESC",
          ranking, binaries.view(0), binaries.integer(1), binaries.view(2), v1::OUTCOME_OK);
      while (twins.next()) {
        plan.trials.push_back({twins.integer(0), twins.integer(1), true});
        stays = stays || twins.integer(2) >= before_;
      }
      if (stays) plan.trials.resize(planned);
    }
  }

  void plan_jobs(Transaction& transaction, Plan& plan) const {
    std::map<int64_t, int64_t> doomed;  // trials, by job
    for (const DoomedTrial& trial : plan.trials) ++doomed[trial.job];
    Rows rows = transaction->query(
        "SELECT jobs.id, (SELECT count(*) FROM trials WHERE job = jobs.id) FROM rankings "
        "JOIN jobs ON ranking = rankings.id WHERE problem = ? AND ended < ?",
        plan.revision.problem, before_);
    while (rows.next()) {
      if (rows.integer(1) == doomed[rows.integer(0)]) plan.jobs.push_back(rows.integer(0));
    }
  }

  void count(const DoomedTrial& trial) {
    ++(trial.is_result ? pruned_.results : pruned_.failed_trials);
  }

  void carry_out(std::vector<Plan> plans) {
    if (rule_.dry_run) {
      for (const Plan& plan : plans) {
        for (const DoomedTrial& trial : plan.trials) count(trial);
        pruned_.jobs += std::ssize(plan.jobs);
      }
      return;
    }
    Transaction transaction = database_.write();
    int rows = 0;
    for (Plan& plan : plans) {
      if (!remove(transaction, plan, rows)) ++pruned_.busy_problems;
    }
    transaction.commit();
  }

  // False if another writer has got to the problem since it was planned.
  bool remove(Transaction& transaction, Plan& plan, int& rows) {
    const auto may_go_on = [&] {
      if (++rows % kRowsPerTransaction != 0) return true;
      plan.revision = revision_of(transaction, plan.key);
      transaction.commit_and_continue();
      check_stop();
      return still_holds(transaction, plan);
    };
    if (!still_holds(transaction, plan)) return false;
    for (const DoomedTrial& trial : plan.trials) {
      if (!may_go_on()) return false;
      transaction->execute("DELETE FROM bundles WHERE trial = ?", trial.id);
      transaction->execute("DELETE FROM trials WHERE id = ?", trial.id);
      count(trial);
    }
    for (const int64_t job : plan.jobs) {
      if (!may_go_on()) return false;
      pruned_.jobs += transaction->execute("DELETE FROM jobs WHERE id = ?", job);
    }
    return true;
  }

  void give_space_back() {
    {
      Transaction transaction = database_.write();
      // It also ends for a file that was rebuilt without the means to shrink.
      for (int64_t size = size_of(transaction);; size = pruned_.bytes_after) {
        transaction->run_script(std::string(kFreePages));
        pruned_.bytes_after = size_of(transaction);
        if (pruned_.bytes_after == size) break;
        transaction.commit_and_continue();
        check_stop();
        pruned_.bytes_after = size_of(transaction);
      }
    }
    database_.empty_log();
  }

  Database& database_;
  const PruneRule& rule_;
  const std::stop_token& stop_;
  int64_t before_ = std::numeric_limits<int64_t>::max();  // what is older than this may go
  Pruned pruned_;
};

}  // namespace

Pruned prune(Database& database, const PruneRule& rule, const std::stop_token& stop) {
  return Pruner(database, rule, stop).run();
}

}  // namespace tctune::db
