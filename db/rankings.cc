#include "db/rankings.h"

#include <fmt/format.h>

#include <iterator>
#include <sstream>

#include "proto/error.h"

namespace tctune::db {
namespace {

std::string select_rankings(std::string_view condition) {
  return fmt::format(
      "SELECT rankings.id, key, sizes, numerics, figures, kind, keep, default_source_hash "
      "FROM problems JOIN rankings ON problem = problems.id WHERE {}",
      condition);
}

std::string select_with_results(std::string_view column) {
  return select_rankings(
      fmt::format("{} = ? AND EXISTS (SELECT 1 FROM trials WHERE ranking = rankings.id AND ranked) "
                  "ORDER BY last_job DESC",
                  column));
}

std::vector<Ranking> read_rankings(Rows rows) {
  std::vector<Ranking> rankings;
  while (rows.next()) {
    std::istringstream sizes(rows.bytes(2));
    rankings.push_back({.id = rows.integer(0),
                        .problem_key = rows.bytes(1),
                        .sizes = std::vector<int64_t>(std::istream_iterator<int64_t>(sizes), {}),
                        .numerics = static_cast<v1::Numerics>(rows.integer(3)),
                        .target = rows.message<v1::Target>(4),
                        .kind = static_cast<v1::TimingKind>(rows.integer(5)),
                        .keep = static_cast<int>(rows.integer(6)),
                        .default_source_hash = rows.bytes(7)});
  }
  return rankings;
}

int64_t open_problem(Transaction& transaction, const Problem& problem) {
  transaction->execute(
      "INSERT INTO problems (key, program_key, canonical_source, sizes, numerics, name, flops, "
      "min_bytes, first_sent) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
      problem.key, problem.program_key, problem.canonical_source,
      fmt::to_string(fmt::join(problem.sizes, " ")), problem.numerics, problem.name, problem.flops,
      problem.min_bytes, problem.as_sent);
  return transaction->integer("SELECT id FROM problems WHERE key = ?", problem.key);
}

}  // namespace

int64_t open_ranking(Transaction& transaction, const Problem& problem, const v1::DeviceInfo& device,
                     int keep, std::string_view default_source_hash) {
  const v1::Target& target = device.target();
  const v1::TimingKind kind =
      device.kind() == v1::DEVICE_KIND_CUDA ? v1::TIMING_KIND_MEASURED : v1::TIMING_KIND_ESTIMATED;
  return transaction->integer(
      "INSERT INTO rankings (problem, target, kind, gpu, multiprocessors, driver, method, figures, "
      "keep, default_source_hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO UPDATE SET keep = max(keep, excluded.keep), figures = excluded.figures, "
      "default_source_hash = excluded.default_source_hash RETURNING id",
      open_problem(transaction, problem), target.name(), kind, target.model(),
      target.multiprocessors(), device.driver_version(), device.timing_method(), target, keep,
      default_source_hash);
}

Ranking get_ranking(Transaction& transaction, int64_t id) {
  static const std::string sql = select_rankings("rankings.id = ?");
  std::vector<Ranking> found = read_rankings(transaction->query(sql, id));
  if (found.empty()) throw NotFoundError(fmt::format("there is no ranking {}", id));
  return std::move(found.front());
}

std::vector<Ranking> rankings_of_problem(Transaction& transaction, std::string_view key) {
  static const std::string sql = select_with_results("key");
  return read_rankings(transaction->query(sql, key));
}

std::vector<Ranking> rankings_of_program(Transaction& transaction, std::string_view program_key) {
  static const std::string sql = select_with_results("program_key");
  return read_rankings(transaction->query(sql, program_key));
}

bool has_target(Transaction& transaction, std::string_view name) {
  return transaction->integer("SELECT 1 FROM rankings WHERE target = ?", name) != 0;
}

bool has_namesake(Transaction& transaction, std::string_view name, std::string_view program_key) {
  return transaction->integer("SELECT 1 FROM problems WHERE name = ? AND program_key != ?", name,
                              program_key) != 0;
}

}  // namespace tctune::db
