#include "db/trials.h"

#include <fmt/format.h>

#include <map>

#include "db/rows.h"
#include "db/stages.h"
#include "db/timestamp.h"
#include "proto/phases.h"

namespace tctune::db {
namespace {

std::string select_trials(std::string_view condition) {
  return fmt::format(
      "SELECT record, id, job, created, ranking, "
      "EXISTS (SELECT 1 FROM bundles INDEXED BY bundles_by_ranking "  // whose rows share a page
      "WHERE bundles.ranking = trials.ranking AND trial = trials.id), generator, nvrtc, standing, "
      "ranked FROM trials WHERE {}",
      condition);
}

StoredTrial read_trial(const Rows& row) {
  StoredTrial stored = {.trial = row.message<v1::Trial>(0),
                        .ranking = row.integer(4),
                        .bundle_kept = row.integer(5) != 0,
                        .toolchain = {static_cast<int>(row.integer(6)), row.bytes(7)},
                        .standing = static_cast<Standing>(row.integer(8)),
                        .ranked = row.integer(9) != 0};
  stored.trial.set_id(row.integer(1));
  stored.trial.set_job(std::to_string(row.integer(2)));
  *stored.trial.mutable_create_time() = to_timestamp(row.integer(3));
  return stored;
}

std::vector<v1::Trial> read_trials(Rows rows) {
  std::vector<v1::Trial> trials;
  while (rows.next()) trials.push_back(read_trial(rows).trial);
  return trials;
}

Rows ranked_rows(Transaction& transaction, int64_t ranking, const Place& after) {
  static const std::string sql = select_trials(
      "ranking = ?1 AND ranked AND (standing, time_us) >= (?2, ?3) "
      "AND ((standing, time_us) != (?2, ?3) OR id > ?4) ORDER BY standing, time_us, id");
  return transaction->query(sql, ranking, after.standing, after.time_us, after.trial);
}

// The results in a ranking that have one binary.
std::vector<v1::Trial> results_with_binary(Transaction& transaction, const TrialOrigin& origin,
                                           const std::string& source_hash) {
  static const std::string sql = select_trials(
      "ranking = ? AND source_hash = ? AND generator = ? AND nvrtc = ? AND outcome = ? "
      "ORDER BY id");
  return read_trials(transaction->query(sql, origin.ranking, source_hash,
                                        origin.toolchain.generator, origin.toolchain.nvrtc,
                                        v1::OUTCOME_OK));
}

// A job that runs beside another can pass, on a sample, a binary that the other has refuted.
std::optional<v1::Trial> find_refutation(Transaction& transaction, const TrialOrigin& origin,
                                         const std::string& source_hash) {
  Rows rows = transaction->query(
      "SELECT record FROM trials WHERE ranking = ? AND source_hash = ? AND generator = ? "
      "AND nvrtc = ? AND outcome IN (?, ?)",
      origin.ranking, source_hash, origin.toolchain.generator, origin.toolchain.nvrtc,
      v1::OUTCOME_WRONG_RESULT, v1::OUTCOME_FAULT);
  if (!rows.next()) return std::nullopt;
  return rows.message<v1::Trial>(0);
}

// Gives the verdict to every result with its binary. Returns the id of the first, or 0.
int64_t apply_verdict(Transaction& transaction, const TrialOrigin& origin,
                      const v1::Trial& verdict) {
  const bool ok = verdict.outcome() == v1::OUTCOME_OK;
  std::vector<v1::Trial> results = results_with_binary(transaction, origin, verdict.source_hash());
  for (v1::Trial& result : results) {
    result.set_outcome(verdict.outcome());
    result.set_reason(verdict.reason());
    for (const v1::Phase& phase : verdict.phases()) {
      if (phase.name() == kFullCheckPhase) *result.add_phases() = phase;
    }
    if (ok) {
      *result.mutable_profile() = verdict.profile();
      *result.mutable_check() = verdict.check();
    } else {
      result.clear_profile();
      result.clear_check();
      transaction->execute("DELETE FROM bundles WHERE trial = ?", result.id());
    }
    transaction->execute(
        "UPDATE trials SET time_us = iif(?1, ?2, NULL), ranked = ranked AND ?1, outcome = ?3, "
        "record = ?4 WHERE id = ?5",
        ok, result.profile().timing().median_us(), result.outcome(), result, result.id());
  }
  return results.empty() ? 0 : results.front().id();
}

// Makes the leader of a measured ranking its winner, so that no newcomer passes it on time alone.
void defend_leader(Transaction& transaction, int64_t ranking) {
  transaction->execute(
      "UPDATE trials SET standing = ?2 WHERE standing != ?2 AND id = (SELECT id FROM trials "
      "WHERE ranking = ?1 AND ranked ORDER BY standing, time_us, id LIMIT 1) "
      "AND (SELECT kind FROM rankings WHERE id = ?1) = ?3",
      ranking, Standing::kWinner, v1::TIMING_KIND_MEASURED);
}

// A beaten finalist stands before the rest only while none of them is faster.
void unplace_slower_losers(Transaction& transaction, int64_t ranking, double time_us) {
  transaction->execute(
      "UPDATE trials SET standing = ? WHERE ranking = ? AND ranked AND standing = ? "
      "AND time_us > ?",
      Standing::kUnplaced, ranking, Standing::kBeaten, time_us);
}

// Of the trial in a column or parameter, where parameter 1 is its ranking.
std::string deserves_bundle(std::string_view trial) {
  return fmt::format(
      "({0} IN (SELECT id FROM trials WHERE ranking = ?1 AND ranked ORDER BY standing, time_us, id "
      "LIMIT (SELECT keep FROM rankings WHERE id = ?1)) OR EXISTS (SELECT 1 FROM trials "
      "JOIN rankings ON rankings.id = trials.ranking JOIN locks USING (problem, source_hash) "
      "WHERE trials.id = {0} AND outcome = {1}))",
      trial, static_cast<int>(v1::OUTCOME_OK));
}

}  // namespace

bool is_refutation(const v1::Trial& trial) {
  return trial.outcome() == v1::OUTCOME_WRONG_RESULT || trial.outcome() == v1::OUTCOME_FAULT;
}

int64_t insert_trial(Transaction& transaction, const TrialOrigin& origin, const v1::Trial& trial,
                     int64_t created) {
  const bool ok = trial.outcome() == v1::OUTCOME_OK;
  const bool ranked = ok && results_with_binary(transaction, origin, trial.source_hash()).empty();
  if (ranked) {
    defend_leader(transaction, origin.ranking);
    unplace_slower_losers(transaction, origin.ranking, trial.profile().timing().median_us());
  }
  const int64_t id = transaction->integer(
      "INSERT INTO trials (ranking, job, generator, nvrtc, source_hash, outcome, time_us, ranked, "
      "created, record, retimed) VALUES (?, ?, ?, ?, ?, ?, iif(?, ?, NULL), ?, ?, ?, ?) "
      "RETURNING id",
      origin.ranking, origin.job, origin.toolchain.generator, origin.toolchain.nvrtc,
      trial.source_hash(), trial.outcome(), ok, trial.profile().timing().median_us(), ranked,
      created, trial, origin.retimed);
  if (ok || is_refutation(trial)) {
    if (const auto refutation = find_refutation(transaction, origin, trial.source_hash())) {
      apply_verdict(transaction, origin, *refutation);
    }
  }
  return id;
}

int64_t add_trial(Transaction& transaction, const TrialOrigin& origin, const v1::Trial& trial,
                  const v1::Bundle& bundle) {
  const int64_t id = insert_trial(transaction, origin, trial, transaction.now());
  if (trial.outcome() == v1::OUTCOME_OK) offer_bundle(transaction, origin.ranking, id, bundle);
  return id;
}

void revise_trial(Transaction& transaction, const TrialOrigin& origin, const v1::Trial& trial,
                  const v1::Bundle& bundle) {
  const int64_t first = apply_verdict(transaction, origin, trial);
  if (first != 0) offer_bundle(transaction, origin.ranking, first, bundle);
}

void place_results(Transaction& transaction, int64_t ranking,
                   std::span<const StoredTrial> results) {
  write_standings(transaction, ranking, results);
  note_use(transaction, ranking);
}

void write_standings(Transaction& transaction, int64_t ranking,
                     std::span<const StoredTrial> results) {
  transaction->execute(
      "UPDATE trials SET standing = ?2 WHERE ranking = ?1 AND ranked AND standing < ?2", ranking,
      Standing::kUnplaced);
  for (const StoredTrial& result : results) {
    transaction->execute(
        "UPDATE trials SET standing = ?, time_us = ?, record = ? WHERE id = ? AND ranked",
        result.standing, result.trial.profile().timing().median_us(), result.trial,
        result.trial.id());
  }
}

std::optional<v1::Outcome> find_outcome(Transaction& transaction, int64_t ranking,
                                        const std::string& source_hash,
                                        const Toolchain& toolchain) {
  Rows rows = transaction->query(
      "SELECT outcome FROM trials WHERE ranking = ? AND source_hash = ? AND generator = ? "
      "AND nvrtc = ? AND outcome IN (?, ?, ?) ORDER BY id DESC",
      ranking, source_hash, toolchain.generator, toolchain.nvrtc, v1::OUTCOME_OK,
      v1::OUTCOME_WRONG_RESULT, v1::OUTCOME_FAULT);
  if (!rows.next()) return std::nullopt;
  return static_cast<v1::Outcome>(rows.integer(0));
}

std::optional<StoredTrial> find_trial(Transaction& transaction, int64_t id) {
  static const std::string sql = select_trials("id = ?");
  Rows rows = transaction->query(sql, id);
  if (!rows.next()) return std::nullopt;
  return read_trial(rows);
}

Place place_of(const StoredTrial& result) {
  return {result.standing, result.trial.profile().timing().median_us(), result.trial.id()};
}

std::vector<StoredTrial> best_results(Transaction& transaction, int64_t ranking, int count) {
  std::vector<StoredTrial> results;
  for (Rows rows = ranked_rows(transaction, ranking, {});
       std::ssize(results) < count && rows.next();) {
    results.push_back(read_trial(rows));
  }
  return results;
}

std::optional<StoredTrial> best_result_where(Transaction& transaction, int64_t ranking,
                                             const std::function<bool(const StoredTrial&)>& accept,
                                             const Place& after) {
  for (Rows rows = ranked_rows(transaction, ranking, after); rows.next();) {
    if (StoredTrial result = read_trial(rows); accept(result)) return result;
  }
  return std::nullopt;
}

int count_results(Transaction& transaction, int64_t ranking) {
  return transaction->integer("SELECT result_count FROM rankings WHERE id = ?", ranking);
}

int rank_of(Transaction& transaction, int64_t trial) {
  Rows first = transaction->query(
      "SELECT twin.ranking, twin.standing, twin.time_us, twin.id FROM trials AS asked "
      "JOIN trials AS twin INDEXED BY trials_by_source "
      "USING (ranking, source_hash, generator, nvrtc) WHERE asked.id = ? AND twin.ranked",
      trial);
  if (!first.next()) return 0;
  return transaction->integer(
      "SELECT count(*) FROM trials WHERE ranking = ?1 AND ranked "
      "AND (standing, time_us) <= (?2, ?3) AND ((standing, time_us) != (?2, ?3) OR id <= ?4)",
      first.integer(0), first.integer(1), first.real(2), first.integer(3));
}

std::optional<double> default_time_us(Transaction& transaction, const Ranking& ranking) {
  Rows rows = transaction->query(
      "SELECT time_us FROM trials INDEXED BY trials_by_source "
      "WHERE ranking = ? AND source_hash = ? AND ranked ORDER BY id DESC",
      ranking.id, ranking.default_source_hash);
  if (!rows.next()) return std::nullopt;
  return rows.real(0);
}

std::vector<v1::Trial> trials_of_ranking(Transaction& transaction, int64_t ranking,
                                         const Toolchain& toolchain) {
  static const std::string sql =
      select_trials("ranking = ? AND generator = ? AND nvrtc = ? ORDER BY id");
  return read_trials(transaction->query(sql, ranking, toolchain.generator, toolchain.nvrtc));
}

std::vector<v1::Trial> trials_of_job(Transaction& transaction, int64_t job, int64_t after_trial,
                                     int count) {
  static const std::string sql =
      select_trials("job = ? AND id > ? AND NOT retimed ORDER BY id LIMIT ?");
  std::vector<v1::Trial> trials;
  std::map<int64_t, std::string> stages;  // by ranking
  for (Rows rows = transaction->query(sql, job, after_trial, count); rows.next();) {
    StoredTrial stored = read_trial(rows);
    const auto [stage, is_new] = stages.try_emplace(stored.ranking);
    if (is_new) stage->second = stage_of_ranking(transaction, job, stored.ranking);
    stored.trial.set_stage(stage->second);
    trials.push_back(std::move(stored.trial));
  }
  return trials;
}

std::vector<int64_t> trial_ids(Transaction& transaction, int64_t ranking, int64_t after_trial,
                               std::span<const v1::Outcome> outcomes, int count) {
  int64_t mask = outcomes.empty() ? -1 : 0;
  for (const v1::Outcome outcome : outcomes) mask |= int64_t{1} << outcome;
  Rows rows = transaction->query(
      "SELECT id FROM trials INDEXED BY trials_by_ranking WHERE ranking = ?1 AND id > ?2 "
      "AND (?3 = -1 OR ?3 & (1 << outcome)) ORDER BY id LIMIT ?4",
      ranking, after_trial, mask, count);
  std::vector<int64_t> ids;
  while (rows.next()) ids.push_back(rows.integer(0));
  return ids;
}

v1::Bundle read_bundle(const Rows& row) {
  v1::Bundle bundle;
  *bundle.mutable_manifest() = row.message<v1::Manifest>(0);
  bundle.set_source(row.bytes(1));
  bundle.set_ptx(row.bytes(2));
  bundle.set_cubin(row.bytes(3));
  return bundle;
}

// This is the one way from a stored binary to a device or a plain fetch, so an imported one stops
// here.
std::optional<v1::Bundle> find_bundle(Transaction& transaction, int64_t trial) {
  Rows rows = transaction->query(
      "SELECT manifest, source, ptx, cubin FROM bundles WHERE trial = ? AND trusted", trial);
  if (!rows.next()) return std::nullopt;
  return read_bundle(rows);
}

void trim_bundles(Transaction& transaction, int64_t ranking) {
  static const std::string sql =
      "DELETE FROM bundles WHERE ranking = ?1 AND NOT " + deserves_bundle("bundles.trial");
  transaction->execute(sql, ranking);
}

bool store_bundle(Transaction& transaction, int64_t ranking, int64_t trial,
                  const v1::Bundle& bundle, bool trusted) {
  static const std::string deserves = "SELECT " + deserves_bundle("?2");
  return transaction->integer(deserves, ranking, trial) != 0 &&
         transaction->execute(
             "INSERT INTO bundles (trial, ranking, manifest, source, ptx, cubin, trusted, digest) "
             "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET manifest = ?3, "
             "source = ?4, ptx = ?5, cubin = ?6, trusted = ?7, digest = ?8 WHERE ?7 AND NOT "
             "trusted",
             trial, ranking, bundle.manifest(), bundle.source(), bundle.ptx(), Blob{bundle.cubin()},
             trusted, digest_of(bundle)) != 0;
}

void offer_bundle(Transaction& transaction, int64_t ranking, int64_t trial,
                  const v1::Bundle& bundle) {
  trim_bundles(transaction, ranking);
  store_bundle(transaction, ranking, trial, bundle, true);
}

}  // namespace tctune::db
