#include "db/rankings.h"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include "db/roofline.h"
#include "db/rows.h"
#include "db/stages.h"
#include "proto/error.h"

namespace tctune::db {
namespace {

std::string select_rankings(std::string_view condition) {
  return fmt::format(
      "SELECT rankings.id, key, program_key, sizes, numerics, family, statements, widths, extents, "
      "figures, kind, gpu, multiprocessors, driver, method, generator, nvrtc, keep, "
      "default_source_hash FROM problems JOIN rankings ON problem = problems.id WHERE {}",
      condition);
}

std::string select_with_trials(std::string_view condition, std::string_view count) {
  return select_rankings(
      fmt::format("({}) AND {} > 0 ORDER BY last_used DESC, last_job DESC, rankings.id DESC",
                  condition, count));
}

std::vector<Ranking> read_rankings(Rows rows) {
  std::vector<Ranking> rankings;
  while (rows.next()) {
    rankings.push_back(
        {.id = rows.integer(0),
         .problem_key = rows.bytes(1),
         .program_key = rows.bytes(2),
         .sizes = read_numbers(rows.bytes(3)),
         .numerics = static_cast<v1::Numerics>(rows.integer(4)),
         .structure = {rows.bytes(5), rows.bytes(6), rows.bytes(7), read_numbers(rows.bytes(8))},
         .target = rows.message<v1::Target>(9),
         .kind = static_cast<v1::TimingKind>(rows.integer(10)),
         .conditions = {.gpu = rows.bytes(11),
                        .multiprocessors = static_cast<int>(rows.integer(12)),
                        .driver = rows.bytes(13),
                        .method = rows.bytes(14),
                        .toolchain = {static_cast<int>(rows.integer(15)), rows.bytes(16)}},
         .keep = static_cast<int>(rows.integer(17)),
         .default_source_hash = rows.bytes(18)});
  }
  return rankings;
}

std::string label_of(const Problem& problem) {
  const std::map<std::string, int64_t> sizes(problem.as_sent.sizes().begin(),
                                             problem.as_sent.sizes().end());
  std::string label = problem.name + " ";
  for (const auto& [name, value] : sizes) label += fmt::format("{}={} ", name, value);
  if (problem.as_sent.filename() == kStageFilename) label += "is:stage ";
  return label;
}

// The name and text that tctune made up for a stage give way to those of a user.
void adopt_stage(Transaction& transaction, const Problem& problem) {
  if (problem.as_sent.filename() == kStageFilename) return;
  {
    Rows stored = transaction->query("SELECT first_sent FROM problems WHERE key = ?", problem.key);
    if (!stored.next() || stored.message<v1::Problem>(0).filename() != kStageFilename) return;
  }
  transaction->execute(
      "UPDATE problems SET name = ?, first_sent = ?, label = lower(?) WHERE key = ?", problem.name,
      problem.as_sent, label_of(problem), problem.key);
}

}  // namespace

std::string write_numbers(const std::vector<int64_t>& numbers) {
  return fmt::to_string(fmt::join(numbers, " "));
}

std::vector<int64_t> read_numbers(const std::string& text) {
  std::vector<int64_t> numbers;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next < end; ++next) {
    next = std::from_chars(next, end, numbers.emplace_back()).ptr;
  }
  return numbers;
}

// A later release may see the structure differently. If it is the same nothing is written, so that
// a locked kernel can be fetched from a full disk.
int64_t open_problem(Transaction& transaction, const Problem& problem) {
  adopt_stage(transaction, problem);
  const Structure& structure = problem.structure;
  const int64_t unchanged = transaction->integer(
      "SELECT id FROM problems WHERE key = ? AND (family, statements, widths, extents) = (?, ?, ?, "
      "?)",
      problem.key, structure.family, structure.statements, structure.widths,
      write_numbers(structure.extents));
  if (unchanged != 0) return unchanged;
  return transaction->integer(
      "INSERT INTO problems (key, program_key, canonical_source, sizes, numerics, name, flops, "
      "min_bytes, first_sent, family, statements, widths, extents, arithmetic, label) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, lower(?)) ON CONFLICT DO UPDATE SET "
      "family = excluded.family, statements = excluded.statements, widths = excluded.widths, "
      "extents = excluded.extents RETURNING id",
      problem.key, problem.program_key, problem.canonical_source, write_numbers(problem.sizes),
      problem.numerics, problem.name, problem.flops, problem.min_bytes, problem.as_sent,
      structure.family, structure.statements, structure.widths, write_numbers(structure.extents),
      problem.arithmetic, label_of(problem));
}

void note_use(Transaction& transaction, int64_t ranking) {
  transaction->execute(
      "UPDATE rankings SET last_used = max(?, (SELECT max(last_used) + 1 FROM rankings AS sibling "
      "WHERE sibling.problem = rankings.problem)) WHERE id = ?",
      transaction.now(), ranking);
}

Conditions conditions_of(const v1::DeviceInfo& device, const Toolchain& toolchain) {
  return {.gpu = device.target().model(),
          .multiprocessors = device.target().multiprocessors(),
          .driver = device.driver_version(),
          .method = device.timing_method(),
          .toolchain = toolchain};
}

int64_t open_ranking(Transaction& transaction, const Problem& problem, const v1::DeviceInfo& device,
                     const Toolchain& toolchain, int keep, std::string_view default_source_hash) {
  const v1::TimingKind kind =
      device.kind() == v1::DEVICE_KIND_CUDA ? v1::TIMING_KIND_MEASURED : v1::TIMING_KIND_ESTIMATED;
  const Conditions conditions = conditions_of(device, toolchain);
  return transaction->integer(
      "INSERT INTO rankings (problem, target, kind, gpu, multiprocessors, driver, method, "
      "generator, nvrtc, figures, keep, default_source_hash, roofline_us) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO UPDATE SET keep = max(keep, excluded.keep), figures = excluded.figures, "
      "default_source_hash = excluded.default_source_hash, roofline_us = excluded.roofline_us "
      "RETURNING id",
      open_problem(transaction, problem), device.target().name(), kind, conditions.gpu,
      conditions.multiprocessors, conditions.driver, conditions.method, toolchain.generator,
      toolchain.nvrtc, device.target(), keep, default_source_hash,
      roofline_of(problem, device.target()).time_us);
}

Ranking get_ranking(Transaction& transaction, int64_t id) {
  static const std::string sql = select_rankings("rankings.id = ?");
  std::vector<Ranking> found = read_rankings(transaction->query(sql, id));
  if (found.empty()) throw NotFoundError(fmt::format("there is no ranking {}", id));
  return std::move(found.front());
}

std::vector<Ranking> rankings_of_problem(Transaction& transaction, std::string_view key) {
  static const std::string sql = select_with_trials("key = ?", "trial_count");
  return read_rankings(transaction->query(sql, key));
}

std::vector<Ranking> rankings_of_program(Transaction& transaction, std::string_view program_key) {
  static const std::string sql = select_with_trials("program_key = ?", "result_count");
  return read_rankings(transaction->query(sql, program_key));
}

std::vector<Ranking> rankings_of_family(Transaction& transaction, const Problem& problem) {
  static const std::string sql =
      select_with_trials("family = ? OR program_key = ?", "result_count");
  return read_rankings(transaction->query(sql, problem.structure.family, problem.program_key));
}

std::pair<std::string, v1::Problem> describe_problem(Transaction& transaction,
                                                     std::string_view key) {
  Rows rows = transaction->query("SELECT name, first_sent FROM problems WHERE key = ?", key);
  if (!rows.next()) throw NotFoundError(fmt::format("there is no problem {}", key));
  return {rows.bytes(0), rows.message<v1::Problem>(1)};
}

Revision revision_of(Transaction& transaction, std::string_view key) {
  Rows rows = transaction->query(
      "SELECT id, revision FROM problems JOIN revisions ON problem = id WHERE key = ?", key);
  if (!rows.next()) return {};
  return {rows.integer(0), rows.integer(1)};
}

bool is_current(Transaction& transaction, const Revision& revision) {
  return transaction->integer("SELECT revision = ? FROM revisions WHERE problem = ?",
                              revision.number, revision.problem) != 0;
}

std::optional<v1::Target> latest_target(Transaction& transaction) {
  Rows rows = transaction->query(
      "SELECT figures FROM rankings WHERE id = (SELECT ranking FROM trials ORDER BY id DESC LIMIT "
      "1)");
  if (!rows.next()) return std::nullopt;
  return rows.message<v1::Target>(0);
}

bool has_target(Transaction& transaction, std::string_view name) {
  return transaction->integer("SELECT 1 FROM rankings WHERE target = ?", name) != 0;
}

bool has_namesake(Transaction& transaction, std::string_view name, std::string_view program_key) {
  return transaction->integer("SELECT 1 FROM problems WHERE name = ? AND program_key != ?", name,
                              program_key) != 0;
}

}  // namespace tctune::db
