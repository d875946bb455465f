#include "db/catalog.h"

#include <fmt/core.h>

namespace tctune::db {
namespace {

std::string select_entries(std::string_view condition) {
  return fmt::format(
      "SELECT id, key, program_key, name, first_sent, flops, min_bytes, arithmetic FROM problems "
      "WHERE {}",
      condition);
}

std::optional<CatalogEntry> first_entry(Rows rows) {
  if (!rows.next()) return std::nullopt;
  return CatalogEntry{.id = rows.integer(0),
                      .key = rows.bytes(1),
                      .program_key = rows.bytes(2),
                      .name = rows.bytes(3),
                      .first_sent = rows.message<v1::Problem>(4),
                      .flops = rows.integer(5),
                      .min_bytes = rows.integer(6),
                      .arithmetic = static_cast<Arithmetic>(rows.integer(7))};
}

}  // namespace

std::optional<CatalogEntry> problem_below(Transaction& transaction, int64_t id,
                                          std::string_view search) {
  static const std::string sql = select_entries(
      "id < ? AND instr(lower(name), lower(?)) "
      "AND EXISTS (SELECT 1 FROM rankings WHERE problem = problems.id AND trial_count > 0) "
      "ORDER BY id DESC LIMIT 1");
  return first_entry(transaction->query(sql, id, search));
}

CatalogEntry problem_with_key(Transaction& transaction, std::string_view key) {
  static const std::string sql = select_entries("key = ?");
  std::optional<CatalogEntry> entry = first_entry(transaction->query(sql, key));
  if (!entry) throw NotFoundError(fmt::format("there is no problem {}", key));
  return *std::move(entry);
}

Summary summary_of(Transaction& transaction, int64_t ranking) {
  Rows rows = transaction->query(
      "SELECT trial_count, result_count, best_us, default_us, last_used FROM rankings WHERE id = ?",
      ranking);
  if (!rows.next()) return {};
  return {.trials = static_cast<int>(rows.integer(0)),
          .results = static_cast<int>(rows.integer(1)),
          .best_us = rows.real(2),
          .default_us = rows.real(3),
          .last_used = rows.integer(4)};
}

int64_t ranking_of_job(Transaction& transaction, int64_t job) {
  return transaction->integer("SELECT ranking FROM jobs WHERE id = ?", job);
}

std::vector<int64_t> comparable_trials_of_job(Transaction& transaction, int64_t job,
                                              int64_t after_trial, int count) {
  Rows rows = transaction->query(
      "SELECT id FROM trials INDEXED BY trials_by_job WHERE job = ?1 AND id > ?2 AND NOT retimed "
      "AND ranking IN (SELECT other.id FROM rankings AS own JOIN rankings AS other "
      "USING (problem, kind) WHERE own.id = (SELECT ranking FROM jobs WHERE id = ?1)) "
      "ORDER BY id LIMIT ?3",
      job, after_trial, count);
  std::vector<int64_t> ids;
  while (rows.next()) ids.push_back(rows.integer(0));
  return ids;
}

}  // namespace tctune::db
