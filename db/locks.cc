#include "db/locks.h"

#include "db/rows.h"
#include "proto/digest.h"

namespace tctune::db {

std::string digest_of_plan(v1::Manifest manifest) {
  manifest.clear_timing();
  manifest.clear_check();
  manifest.clear_versions();
  manifest.clear_problem();
  return sha256_hex(manifest.SerializeAsString());
}

std::string digest_of(const v1::Bundle& bundle) {
  return sha256_hex(sha256_hex(bundle.ptx()) + sha256_hex(bundle.cubin()) +
                    digest_of_plan(bundle.manifest()));
}

bool add_lock(Transaction& transaction, const Problem& problem, const StoredCopy& copy) {
  const v1::Bundle& bundle = copy.bundle;
  return transaction->execute(
             "INSERT INTO locks (problem, source_hash, digest, trusted, manifest, source, ptx, "
             "cubin) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET trusted = TRUE "
             "WHERE excluded.trusted AND NOT trusted",
             open_problem(transaction, problem), sha256_hex(bundle.source()), digest_of(bundle),
             copy.trusted, bundle.manifest(), bundle.source(), bundle.ptx(),
             Blob{bundle.cubin()}) != 0;
}

std::vector<StoredCopy> copies_of_source(Transaction& transaction, std::string_view problem_key,
                                         std::string_view source_hash) {
  Rows rows = transaction->query(
      "SELECT manifest, source, ptx, cubin, trusted FROM problems "
      "JOIN locks ON problem = problems.id WHERE key = ?1 AND source_hash = ?2 UNION ALL "
      "SELECT manifest, source, ptx, cubin, trusted FROM problems "
      "JOIN rankings ON problem = problems.id JOIN trials ON trials.ranking = rankings.id "
      "JOIN bundles ON trial = trials.id WHERE key = ?1 AND source_hash = ?2",
      problem_key, source_hash);
  std::vector<StoredCopy> copies;
  while (rows.next()) copies.push_back({read_bundle(rows), rows.integer(4) != 0});
  return copies;
}

bool is_proven(Transaction& transaction, std::string_view problem_key, std::string_view target,
               std::string_view source_hash) {
  return !copies_of_source(transaction, problem_key, source_hash).empty() ||
         transaction->integer(
             "SELECT 1 FROM problems JOIN rankings ON problem = problems.id "
             "JOIN trials ON ranking = rankings.id "
             "WHERE key = ? AND target = ? AND source_hash = ? AND ranked",
             problem_key, target, source_hash) != 0;
}

bool is_refuted(Transaction& transaction, std::string_view problem_key,
                std::string_view source_hash, const Toolchain& toolchain) {
  return transaction->integer(
             "SELECT 1 FROM problems JOIN rankings ON problem = problems.id "
             "JOIN trials ON ranking = rankings.id WHERE key = ? AND source_hash = ? "
             "AND trials.generator = ? AND trials.nvrtc = ? AND outcome IN (?, ?)",
             problem_key, source_hash, toolchain.generator, toolchain.nvrtc,
             v1::OUTCOME_WRONG_RESULT, v1::OUTCOME_FAULT) != 0;
}

}  // namespace tctune::db
