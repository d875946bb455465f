#include "server/listings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "db/catalog.h"
#include "db/library.h"
#include "db/stages.h"
#include "db/timestamp.h"
#include "proto/error.h"
#include "server/lookup.h"
#include "server/paging.h"
#include "server/presenter.h"

namespace tctune::server {
namespace {

using Summaries = google::protobuf::RepeatedPtrField<v1::RankingSummary>;

constexpr char kProblemToken = 'p';
constexpr int kUsualProblems = 50;
constexpr int kMostProblems = 500;
constexpr char kTrialToken = 't';
constexpr int kUsualTrials = 100;
constexpr int kMostTrials = 1000;
constexpr int kMostEntries = 1000;
constexpr size_t kMostWords = 16;
// In the order of db::Arithmetic.
constexpr std::array kArithmeticNames = {"float32", "float64", "tensor", "tf32"};

v1::RankingSummary summarize(db::Transaction& transaction, const db::CatalogEntry& problem,
                             const RatedRanking& rated) {
  const db::Summary stored = db::summary_of(transaction, rated.ranking.id);
  const db::Roofline roofline =
      db::roofline_of(problem.flops, problem.min_bytes, problem.arithmetic, rated.ranking.target);
  v1::RankingSummary summary;
  summary.set_ranking(rated.ranking.id);
  summary.set_target(rated.ranking.target.name());
  summary.set_gpu(rated.ranking.conditions.gpu);
  summary.set_kind(rated.ranking.kind);
  summary.mutable_stale_reasons()->Add(rated.stale_reasons.begin(), rated.stale_reasons.end());
  summary.set_trials(stored.trials);
  summary.set_results(stored.results);
  summary.set_best_us(stored.best_us);
  summary.set_default_us(stored.default_us);
  if (stored.best_us > 0) {
    summary.set_gain(stored.default_us / stored.best_us);
    summary.set_roofline_share(roofline.time_us / stored.best_us);
  }
  *summary.mutable_use_time() = db::to_timestamp(stored.last_used);
  v1::Roofline& bounds = *summary.mutable_roofline();
  bounds.set_arithmetic(kArithmeticNames.at(static_cast<size_t>(roofline.arithmetic)));
  bounds.set_gflops(roofline.gflops);
  bounds.set_gigabytes_per_second(roofline.gigabytes_per_second);
  bounds.set_time_us(roofline.time_us);
  return summary;
}

void summarize_rankings(Workshop& workshop, db::Transaction& transaction, const std::string& key,
                        Summaries& summaries) {
  const std::vector<RatedRanking> rankings = rate_all_rankings(workshop, transaction, key);
  if (rankings.empty()) return;
  const db::CatalogEntry problem = db::problem_with_key(transaction, key);
  for (const RatedRanking& rated : rankings)
    *summaries.Add() = summarize(transaction, problem, rated);
}

v1::ProblemSummary summarize(Workshop& workshop, db::Transaction& transaction,
                             db::CatalogEntry entry) {
  v1::ProblemSummary summary;
  summary.set_key(entry.key);
  summary.set_program_key(entry.program_key);
  summary.set_name(entry.name);
  summary.set_flops(entry.flops);
  summary.set_min_bytes(entry.min_bytes);
  for (const RatedRanking& rated : rate_all_rankings(workshop, transaction, entry.key)) {
    *summary.add_rankings() = summarize(transaction, entry, rated);
  }
  *summary.mutable_problem() = std::move(entry.first_sent);
  return summary;
}

v1::LibraryEntry library_entry(Workshop& workshop, db::Transaction& transaction, int64_t ranking) {
  const RatedRanking rated = rate_ranking(workshop, transaction, ranking);
  const db::CatalogEntry problem = db::problem_with_key(transaction, rated.ranking.problem_key);
  v1::LibraryEntry entry;
  entry.set_key(problem.key);
  entry.set_name(problem.name);
  entry.set_program_key(problem.program_key);
  *entry.mutable_sizes() = problem.first_sent.sizes();
  entry.set_numerics(rated.ranking.numerics);
  entry.set_flops(problem.flops);
  entry.set_min_bytes(problem.min_bytes);
  *entry.mutable_ranking() = summarize(transaction, problem, rated);
  entry.set_is_stage(problem.first_sent.filename() == db::kStageFilename);
  return entry;
}

// Commas part words too, so that sizes can be pasted from a command line.
std::vector<std::string> words_of(std::string search) {
  std::ranges::replace_if(
      search, [](char letter) { return letter == ',' || absl::ascii_iscntrl(letter); }, ' ');
  std::vector<std::string> words = absl::StrSplit(search, ' ', absl::SkipEmpty());
  if (words.size() > kMostWords) {
    throw InputError(
        fmt::format("the search has {} words, and the limit is {}", words.size(), kMostWords));
  }
  return words;
}

db::LibraryOrder order_of(v1::LibraryOrder order) {
  switch (order) {
    case v1::LIBRARY_ORDER_UNSPECIFIED:
    case v1::LIBRARY_ORDER_RECENT:
      return db::LibraryOrder::kRecent;
    case v1::LIBRARY_ORDER_NAME:
      return db::LibraryOrder::kName;
    case v1::LIBRARY_ORDER_TIME:
      return db::LibraryOrder::kTime;
    case v1::LIBRARY_ORDER_GAIN:
      return db::LibraryOrder::kGain;
    case v1::LIBRARY_ORDER_ROOFLINE:
      return db::LibraryOrder::kRoofline;
    case v1::LIBRARY_ORDER_TRIALS:
      return db::LibraryOrder::kTrials;
    default:
      throw InputError(fmt::format("{} is not an order of the library", static_cast<int>(order)));
  }
}

db::LibraryQuery query_of(const v1::SearchLibraryRequest& request) {
  if (request.offset() < 0) throw InputError("offset must not be below 0");
  if (!v1::TimingKind_IsValid(request.kind())) {
    throw InputError(fmt::format("{} is not a kind of time", static_cast<int>(request.kind())));
  }
  return {.words = words_of(request.search()),
          .target = request.target(),
          .kind = request.kind(),
          .program_key = request.program_key(),
          .order = order_of(request.order()),
          .reverse = request.reverse(),
          .offset = request.offset(),
          .count = page_size(request.has_page_size(), request.page_size(), kUsualProblems,
                             kMostEntries)};
}

std::vector<v1::Outcome> outcomes_of(const v1::ListProblemTrialsRequest& request) {
  std::vector<v1::Outcome> outcomes;
  for (const int outcome : request.outcomes()) {
    if (outcome == v1::OUTCOME_UNSPECIFIED || !v1::Outcome_IsValid(outcome)) {
      throw InputError(fmt::format("{} is not the outcome of any trial", outcome));
    }
    outcomes.push_back(static_cast<v1::Outcome>(outcome));
  }
  return outcomes;
}

// The first `count` in order, of one ranking or of all.
std::vector<int64_t> first_trials(db::Transaction& transaction, const Summaries& rankings,
                                  int64_t only, const std::vector<v1::Outcome>& outcomes,
                                  int64_t after, int count) {
  if (only != 0 && std::ranges::count(rankings, only, &v1::RankingSummary::ranking) == 0) {
    throw NotFoundError(fmt::format("the problem has no ranking {}", only));
  }
  std::vector<int64_t> ids;
  for (const v1::RankingSummary& summary : rankings) {
    if (only != 0 && only != summary.ranking()) continue;
    const auto own = db::trial_ids(transaction, summary.ranking(), after, outcomes, count);
    ids.insert(ids.end(), own.begin(), own.end());
  }
  std::sort(ids.begin(), ids.end());
  ids.resize(std::min<size_t>(ids.size(), count));
  return ids;
}

}  // namespace

v1::ListProblemsResponse list_problems(Workshop& workshop, const v1::ListProblemsRequest& request) {
  const int size =
      page_size(request.has_page_size(), request.page_size(), kUsualProblems, kMostProblems);
  const auto token = read_page_token(request.page_token(), kProblemToken, 1);
  v1::ListProblemsResponse response;
  db::Database* database = workshop.existing_database();
  if (database == nullptr) return response;

  db::Transaction transaction = database->read();
  int64_t last = token ? token->front() : std::numeric_limits<int64_t>::max();
  size_t bytes = 0;
  while (auto entry = db::problem_below(transaction, last, request.search())) {
    if (response.problems_size() == size || bytes >= kPageBytes) {
      response.set_next_page_token(write_page_token(kProblemToken, {last}));
      break;
    }
    last = entry->id;
    v1::ProblemSummary& summary = *response.add_problems();
    summary = summarize(workshop, transaction, *std::move(entry));
    bytes += summary.ByteSizeLong();
  }
  return response;
}

v1::SearchLibraryResponse search_library(Workshop& workshop,
                                         const v1::SearchLibraryRequest& request) {
  const db::LibraryQuery query = query_of(request);
  v1::SearchLibraryResponse response;
  db::Database* database = workshop.existing_database();
  if (database == nullptr) return response;

  db::Transaction transaction = database->read();
  const db::LibraryPage page = db::search_library(transaction, query);
  response.set_total(page.total);
  for (const int64_t ranking : page.rankings) {
    *response.add_entries() = library_entry(workshop, transaction, ranking);
  }
  for (const std::string& target : db::library_targets(transaction)) response.add_targets(target);
  return response;
}

v1::ProblemSummary get_problem(Workshop& workshop, const v1::GetProblemRequest& request) {
  if (request.key().empty()) throw InputError("the problem's key is missing");
  db::Transaction transaction = database_to_read(workshop).read();
  return summarize(workshop, transaction, db::problem_with_key(transaction, request.key()));
}

v1::ListProblemTrialsResponse list_problem_trials(Workshop& workshop,
                                                  const v1::ListProblemTrialsRequest& request) {
  const int size =
      page_size(request.has_page_size(), request.page_size(), kUsualTrials, kMostTrials);
  const auto token = read_page_token(request.page_token(), kTrialToken, 1);
  const std::vector<v1::Outcome> outcomes = outcomes_of(request);
  if (!request.has_problem() && request.key().empty()) {
    throw InputError("the request names no problem: give its program or its key");
  }
  std::optional<Presenter> presenter;
  if (request.has_problem()) presenter.emplace(request.problem());
  const std::string key = presenter ? presenter->program().key : request.key();

  db::Transaction transaction = database_to_read(workshop).read();
  if (!presenter) presenter.emplace(db::describe_problem(transaction, key).second);
  v1::ListProblemTrialsResponse response;
  summarize_rankings(workshop, transaction, key, *response.mutable_rankings());
  if (response.rankings().empty()) {
    throw NotFoundError(
        fmt::format("no trial is stored for {} at these sizes", presenter->program().name));
  }
  int64_t last = token ? token->front() : 0;
  size_t bytes = 0;
  for (const int64_t id : first_trials(transaction, response.rankings(), request.ranking(),
                                       outcomes, last, size + 1)) {
    if (response.trials_size() == size || bytes >= kPageBytes) {
      response.set_next_page_token(write_page_token(kTrialToken, {last}));
      break;
    }
    db::StoredTrial stored = db::find_trial(transaction, id).value();
    v1::RankedTrial& listed = *response.add_trials();
    listed.set_ranking(stored.ranking);
    *listed.mutable_trial() = presenter->trial(std::move(stored.trial));
    bytes += listed.ByteSizeLong();
    last = id;
  }
  return response;
}

}  // namespace tctune::server
