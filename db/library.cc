#include "db/library.h"

#include <fmt/format.h>

namespace tctune::db {
namespace {

// Parameter 1 has a space after each word. A minus sign in front asks for what does not match.
constexpr std::string_view kWords = R"sql(
WITH RECURSIVE typed (word, rest) AS (
  SELECT '', lower(?1) UNION ALL
  SELECT substr(rest, 1, instr(rest, ' ') - 1), substr(rest, instr(rest, ' ') + 1)
  FROM typed WHERE instr(rest, ' ')),
words (word, wanted) AS MATERIALIZED (
  SELECT ltrim(word, '-'), word NOT GLOB '-*' FROM typed WHERE ltrim(word, '-') != '')
)sql";

// The dearest test comes last: whether another ranking stands for the same entry.
constexpr std::string_view kEntries = R"sql(
SELECT entry.id FROM problems CROSS JOIN rankings AS entry ON entry.problem = problems.id
WHERE trial_count > 0 AND ?2 IN ('', target) AND ?3 IN (0, kind)
AND (?1 = '' OR NOT EXISTS (SELECT 1 FROM words WHERE wanted = (NOT CASE
  WHEN word GLOB '*=' THEN instr(label, ' ' || word)
  WHEN instr(word, '=') THEN instr(label, ' ' || word || ' ')
  ELSE instr(label, word) OR instr(lower(target), word)
    OR word = CASE numerics WHEN 2 THEN 'tf32' WHEN 3 THEN 'fast' ELSE 'strict' END
    OR (length(word) >= 6 AND instr(key, word) = 1) END)))
AND NOT EXISTS (SELECT 1 FROM rankings AS other
  WHERE (other.problem, other.target, other.kind) = (entry.problem, entry.target, entry.kind)
  AND other.id != entry.id AND other.trial_count > 0
  AND (other.result_count > 0, other.last_used, other.last_job, other.id) >
    (entry.result_count > 0, entry.last_used, entry.last_job, entry.id))
)sql";

std::string order_of(const LibraryQuery& query) {
  const std::string_view up = query.reverse ? "DESC" : "ASC";
  const std::string_view down = query.reverse ? "ASC" : "DESC";
  // Measurements come first either way, so that no estimate is ever ranked against one.
  const auto by_figure = [](std::string_view figure, std::string_view direction) {
    return fmt::format("kind, {} {} NULLS LAST, entry.id", figure, direction);
  };
  switch (query.order) {
    case LibraryOrder::kName:
      return fmt::format("name COLLATE NOCASE {0}, flops {0}, min_bytes {0}, entry.id {0}", up);
    case LibraryOrder::kTime:
      return by_figure("best_us", up);
    case LibraryOrder::kGain:
      return by_figure("default_us / best_us", down);
    case LibraryOrder::kRoofline:
      return by_figure("roofline_us / best_us", down);
    case LibraryOrder::kTrials:
      return fmt::format("trial_count {0}, entry.id {0}", down);
    case LibraryOrder::kRecent:
      break;
  }
  return fmt::format("last_used {0}, entry.id {0}", down);
}

}  // namespace

LibraryPage search_library(Transaction& transaction, const LibraryQuery& query) {
  std::string words;
  for (const std::string& word : query.words) words.append(word).push_back(' ');
  // Two texts, so that the one with a program can use its index.
  const std::string_view program = query.program_key.empty() ? "?4 = ''" : "program_key = ?4";
  Rows rows = transaction->query(
      fmt::format("{} {} AND {} ORDER BY {}", kWords, kEntries, program, order_of(query)), words,
      query.target, query.kind, query.program_key);
  LibraryPage page;
  for (; rows.next(); ++page.total) {
    if (page.total >= query.offset && std::ssize(page.rankings) < query.count) {
      page.rankings.push_back(rows.integer(0));
    }
  }
  return page;
}

std::vector<std::string> library_targets(Transaction& transaction) {
  Rows rows = transaction->query(
      "SELECT name FROM (SELECT DISTINCT target AS name FROM rankings) WHERE EXISTS "
      "(SELECT 1 FROM rankings WHERE target = name AND trial_count > 0) ORDER BY name");
  std::vector<std::string> targets;
  while (rows.next()) targets.push_back(rows.bytes(0));
  return targets;
}

}  // namespace tctune::db
