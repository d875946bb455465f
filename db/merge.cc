#include "db/merge.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "db/locks.h"
#include "db/roofline.h"
#include "db/rows.h"
#include "db/seeds.h"

namespace tctune::db {
namespace {

// The least gain that lets a winner displace one that it has never met in rounds.
constexpr double kClearGain = 1.01;
// In trials. It keeps a transaction far shorter than a job's lease.
constexpr int64_t kWorkPerTransaction = 2000;
constexpr int64_t kBundleBytesPerTrial = 4096;

Toolchain toolchain_of(const v1::Toolchain& archived) {
  return {archived.generator(), archived.nvrtc()};
}

// Merges the trials of one archived ranking into the one that has the same conditions.
class TrialMerge {
 public:
  TrialMerge(Transaction& transaction, std::string_view problem_key, int64_t ranking,
             const v1::ArchivedRanking& archived)
      : transaction_(transaction),
        problem_key_(problem_key),
        ranking_(ranking),
        archived_(archived) {}

  // Returns how many were new. Other writers may get a turn in `before_trial`.
  int run(const std::function<void()>& before_trial) {
    const std::vector<StoredTrial> winners = best_results(transaction_, ranking_, 1);
    int added = 0;
    for (const v1::ArchivedTrial& trial : archived_.trials()) {
      before_trial();
      added += add(spare_proven(trial)) ? 1 : 0;
    }
    if (archived_.kind() == v1::TIMING_KIND_MEASURED) {
      // The winner may just have been refuted.
      merge_standings(winners.empty() ? std::nullopt
                                      : find_trial(transaction_, winners.front().trial.id()));
    }
    return added;
  }

  // The id of a stored result with the same binary and options, or 0.
  int64_t result_for(const v1::ArchivedTrial& archived) {
    for (const StoredTrial& twin : twins_of(archived)) {
      if (twin.trial.outcome() == v1::OUTCOME_OK && has_options_of(twin, archived)) {
        return twin.trial.id();
      }
    }
    return 0;
  }

 private:
  static bool has_options_of(const StoredTrial& twin, const v1::ArchivedTrial& archived) {
    return twin.trial.options().SerializeAsString() ==
           archived.trial().options().SerializeAsString();
  }

  // The stored trials of the same binary, oldest first.
  std::vector<StoredTrial> twins_of(const v1::ArchivedTrial& archived) {
    Rows rows = transaction_->query(
        "SELECT id FROM trials WHERE ranking = ? AND source_hash = ? AND generator = ? "
        "AND nvrtc = ? ORDER BY id",
        ranking_, archived.trial().source_hash(), archived.toolchain().generator(),
        archived.toolchain().nvrtc());
    std::vector<StoredTrial> twins;
    while (rows.next()) twins.push_back(find_trial(transaction_, rows.integer(0)).value());
    return twins;
  }

  int64_t find_job(const v1::ArchivedTrial& trial) {
    return transaction_->integer("SELECT id FROM jobs WHERE uid = ?",
                                 archived_.jobs(trial.job()).uid());
  }

  // A job that was imported while it ran is brought up to date by the trials that it ran later.
  int64_t open_job(const v1::ArchivedTrial& trial) {
    const v1::ArchivedJob& job = archived_.jobs(trial.job());
    if (const int64_t id = find_job(trial); id != 0) {
      transaction_->execute(
          "UPDATE jobs SET state = ?1, error = ?2, ended = ?3, elapsed = ?4, results_retimed = ?5 "
          "WHERE id = ?6 AND owner = 'import' AND ended < ?3",
          job.state(), job.error(), job.ended(), job.elapsed(), job.results_retimed(), id);
      // If the trials of one of its stages came first, it has so far passed for a job of that
      // stage.
      if (!job.description().stages().empty()) {
        transaction_->execute(
            "UPDATE jobs SET ranking = ?, description = ?, elapsed = ? "
            "WHERE id = ? AND owner = 'import' AND ended <= ?",
            ranking_, job.description(), job.elapsed(), id, job.ended());
      }
      return id;
    }
    const int64_t id = transaction_->integer(
        "INSERT INTO jobs (uid, ranking, state, owner, lease_until, renewed, elapsed, error, "
        "created, ended, description, results_retimed) "
        "VALUES (?, ?, ?, 'import', 0, 0, ?, ?, ?, ?, ?, ?) RETURNING id",
        job.uid(), ranking_, job.state(), job.elapsed(), job.error(), job.created(), job.ended(),
        job.description(), job.results_retimed());
    new_jobs_.insert(id);
    return id;
  }

  // A job still counts its pruned trials, so one that comes back must not count twice.
  void discount_if_pruned(int64_t trial) {
    transaction_->execute(
        "UPDATE job_outcomes SET trials = trials - 1 WHERE (job, outcome) = "
        "(SELECT job, outcome FROM trials WHERE id = ? AND NOT retimed) AND trials > "
        "(SELECT count(*) FROM trials INDEXED BY trials_by_outcome WHERE job = job_outcomes.job "
        "AND retimed = 0 AND outcome = job_outcomes.outcome)",
        trial);
  }

  // A verdict on a kernel's values outweighs a trial that reached none, and a refutation outweighs
  // a pass. What one job's trial has become here is never undone.
  bool says_nothing_new(const v1::ArchivedTrial& archived, const StoredTrial& twin) {
    if (is_refutation(twin.trial)) return true;
    if (is_refutation(archived.trial())) return false;
    return archived.trial().outcome() != v1::OUTCOME_OK || twin.trial.outcome() == v1::OUTCOME_OK ||
           twin.trial.job() == std::to_string(find_job(archived));
  }

  void take_fuller_check(const v1::Trial& archived, v1::Trial stored) {
    if (stored.outcome() != v1::OUTCOME_OK ||
        archived.check().coverage() <= stored.check().coverage()) {
      return;
    }
    *stored.mutable_check() = archived.check();
    transaction_->execute("UPDATE trials SET record = ? WHERE id = ?", stored, stored.id());
  }

  // The trials that have no source are all twins, and may be thousands. Only their options tell
  // them apart.
  bool is_new_without_source(const v1::ArchivedTrial& archived) {
    const auto [options, is_first] =
        sourceless_.try_emplace(archived.toolchain().SerializeAsString());
    if (is_first) {
      for (const StoredTrial& twin : twins_of(archived)) {
        options->second.insert(twin.trial.options().SerializeAsString());
      }
    }
    return options->second.insert(archived.trial().options().SerializeAsString()).second;
  }

  // As for a job's own trials, a presumed fault of source that has passed here is no verdict.
  v1::ArchivedTrial spare_proven(v1::ArchivedTrial archived) {
    v1::Trial& trial = *archived.mutable_trial();
    if (trial.presumed() && trial.outcome() == v1::OUTCOME_FAULT &&
        is_proven(transaction_, problem_key_, archived_.target().name(), trial.source_hash())) {
      trial.set_outcome(v1::OUTCOME_TIMEOUT);
    }
    return archived;
  }

  bool add(const v1::ArchivedTrial& archived) {
    const bool has_source = !archived.trial().source_hash().empty();
    if (!has_source && !is_new_without_source(archived)) return false;
    TrialOrigin origin = {.ranking = ranking_,
                          .toolchain = toolchain_of(archived.toolchain()),
                          .retimed = archived.retimed()};
    for (const StoredTrial& twin : has_source ? twins_of(archived) : std::vector<StoredTrial>()) {
      if (!has_options_of(twin, archived)) continue;
      if (says_nothing_new(archived, twin)) {
        take_fuller_check(archived.trial(), twin.trial);
        return false;
      }
      if (twin.trial.outcome() == v1::OUTCOME_OK) {
        revise_trial(transaction_, origin, archived.trial(), {});
        return true;
      }
    }
    origin.job = open_job(archived);
    const int64_t id = insert_trial(transaction_, origin, archived.trial(), archived.created());
    new_trials_.insert(id);
    if (!new_jobs_.contains(origin.job)) discount_if_pruned(id);
    return true;
  }

  // The stored results as the archive places and times them, its winner first.
  std::vector<StoredTrial> archived_standings() {
    std::vector<StoredTrial> results;
    std::set<int64_t> seen;
    for (const v1::ArchivedTrial& archived : archived_.trials()) {
      if (archived.trial().outcome() != v1::OUTCOME_OK) continue;
      for (StoredTrial& twin : twins_of(archived)) {
        if (!twin.ranked || !seen.insert(twin.trial.id()).second) continue;
        twin.standing = static_cast<Standing>(archived.standing());
        *twin.trial.mutable_profile() = archived.trial().profile();
        results.push_back(std::move(twin));
      }
    }
    std::ranges::stable_sort(results, {}, [](const StoredTrial& result) {
      return std::pair(result.standing, result.trial.profile().timing().median_us());
    });
    return results;
  }

  // Only rounds should displace a measured winner, and a merge holds none. So the archive's
  // standings win where they are later and took in this winner, or where theirs is new and clearly
  // faster.
  void merge_standings(const std::optional<StoredTrial>& own) {
    std::vector<StoredTrial> theirs = archived_standings();
    if (theirs.empty()) return;
    if (own && own->ranked) {
      const v1::Trial& rival = theirs.front().trial;
      const bool is_new = new_trials_.contains(rival.id());
      const bool is_later =
          archived_.last_used() >
          transaction_->integer("SELECT last_used FROM rankings WHERE id = ?", ranking_);
      const bool have_met = std::ranges::any_of(
          theirs, [&](const StoredTrial& result) { return result.trial.id() == own->trial.id(); });
      const bool is_faster =
          rival.profile().timing().high_us() * kClearGain < own->trial.profile().timing().low_us();
      if (have_met ? !is_later && !is_new : !is_new || !is_faster) return;
    }
    std::erase_if(
        theirs, [this](const StoredTrial& result) {  // these are already as they should be
          return result.standing == Standing::kUnplaced && new_trials_.contains(result.trial.id());
        });
    write_standings(transaction_, ranking_, theirs);
  }

  Transaction& transaction_;
  const std::string_view problem_key_;
  const int64_t ranking_;
  const v1::ArchivedRanking& archived_;
  std::set<int64_t> new_jobs_;
  std::set<int64_t> new_trials_;
  std::map<std::string, std::set<std::string>> sourceless_;  // their options, by toolchain
};

}  // namespace

void Merge::make_way() {
  if (work_ < kWorkPerTransaction) return;
  work_ = 0;
  transaction_.commit_and_continue();
  has_committed_ = true;
}

void Merge::count_work(const v1::ArchivedBundle& archived) {
  work_ += 1 + static_cast<int64_t>(archived.ByteSizeLong()) / kBundleBytesPerTrial;
}

void Merge::begin_problem(const Problem& problem, const v1::ArchivedProblem& archived) {
  make_way();
  work_ += 1 + archived.seeds_size();
  if (transaction_->integer("SELECT 1 FROM problems WHERE key = ?", problem.key) == 0) {
    added_.set_problems(added_.problems() + 1);
  }
  problem_ = problem;
  problem_id_ = open_problem(transaction_, problem);
  for (const v1::Seed& seed : archived.seeds()) {
    if (add_seed(transaction_, problem, seed)) added_.set_seeds(added_.seeds() + 1);
  }
}

void Merge::add_lock(const v1::ArchivedBundle& locked) {
  make_way();
  count_work(locked);
  if (db::add_lock(transaction_, problem_,
                   {locked.bundle(), trust_binaries_ && locked.trusted()})) {
    added_.set_locks(added_.locks() + 1);
  }
}

void Merge::add_ranking(const v1::ArchivedRanking& archived) {
  make_way();
  const v1::Target& target = archived.target();
  const int64_t last_id = transaction_->integer("SELECT max(id) FROM rankings");
  ranking_id_ = transaction_->integer(
      "INSERT INTO rankings (problem, target, kind, gpu, multiprocessors, driver, method, "
      "generator, nvrtc, figures, keep, default_source_hash, roofline_us) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO UPDATE SET keep = max(keep, excluded.keep) RETURNING id",
      problem_id_, target.name(), archived.kind(), target.model(), target.multiprocessors(),
      archived.driver(), archived.method(), archived.toolchain().generator(),
      archived.toolchain().nvrtc(), target, archived.keep(), archived.default_source_hash(),
      roofline_of(problem_, target).time_us);
  if (ranking_id_ > last_id) added_.set_rankings(added_.rankings() + 1);

  // A ranking goes in whole, with its standings, unless it is too large for one transaction.
  const bool is_large = archived.trials_size() > kWorkPerTransaction;
  added_.set_trials(added_.trials() +
                    TrialMerge(transaction_, problem_.key, ranking_id_, archived).run([&] {
                      if (is_large) make_way();
                      ++work_;
                    }));
  transaction_->execute("UPDATE rankings SET last_used = max(last_used, ?) WHERE id = ?",
                        archived.last_used(), ranking_id_);
  trim_bundles(transaction_, ranking_id_);
  ranking_ = archived;
}

void Merge::add_bundle(const v1::ArchivedBundle& kept) {
  // Its ranking's best come with their bundles, unless those are very many.
  if (work_ >= 2 * kWorkPerTransaction) make_way();
  count_work(kept);
  const int64_t result = TrialMerge(transaction_, problem_.key, ranking_id_, ranking_)
                             .result_for(ranking_.trials().at(kept.trial()));
  if (result != 0 && store_bundle(transaction_, ranking_id_, result, kept.bundle(),
                                  trust_binaries_ && kept.trusted())) {
    added_.set_bundles(added_.bundles() + 1);
  }
}

}  // namespace tctune::db
