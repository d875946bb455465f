#include "server/histories.h"

#include <algorithm>
#include <cmath>

#include "codegen/schedule/mapping_space.h"

namespace tctune::server {
namespace {

// In doublings of one size. Other numerics may open or close whole schedules.
constexpr double kOtherTarget = 1.5;
constexpr double kOtherNumerics = 6;

double distance(const db::Ranking& left, const db::Ranking& right) {
  double sum = (left.target.name() == right.target.name() ? 0 : kOtherTarget) +
               (left.numerics == right.numerics ? 0 : kOtherNumerics);
  for (size_t size = 0; size < std::min(left.sizes.size(), right.sizes.size()); ++size)
    sum += std::abs(std::log2((left.sizes[size] + 0.5) / (right.sizes[size] + 0.5)));
  return sum;
}

}  // namespace

std::vector<search::History> related_histories(db::Transaction& transaction,
                                               const db::TrialOrigin& job,
                                               std::string_view program_key) {
  const db::Ranking own = db::get_ranking(transaction, job.ranking);
  std::vector<db::Ranking> rankings = db::rankings_of_program(transaction, program_key);
  std::ranges::stable_sort(rankings, {},
                           [&](const db::Ranking& other) { return distance(own, other); });
  std::vector<search::History> histories;
  for (const db::Ranking& ranking : rankings) {
    if (ranking.id == own.id) continue;
    search::History history;
    for (const v1::Trial& trial : db::trials_of_ranking(transaction, ranking.id, job.toolchain)) {
      history.push_back({codegen::to_point(trial.options())});
      if (trial.outcome() == v1::OUTCOME_OK)
        history.back().time = trial.profile().timing().median_us();
    }
    if (!history.empty()) histories.push_back(std::move(history));
    if (histories.size() == search::kMostHistories) break;
  }
  return histories;
}

}  // namespace tctune::server
