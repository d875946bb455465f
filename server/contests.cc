#include "server/contests.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "db/stages.h"
#include "proto/error.h"
#include "server/bundles.h"
#include "server/verdicts.h"
#include "tuner/measure/final_ranking.h"

namespace tctune::server {
namespace {

constexpr size_t kStretches = 4;
// Each failure costs one entrant or has no culprit, and another job may keep changing the winner.
constexpr int kMostAttempts = measure::kMostFinalists + 3;
constexpr int kMostFinals = 4;

enum class Contest : uint8_t { kChallenge, kFinal, kRefresh };

// Gives the results that take part: the winner first, or none.
using Nomination = std::function<std::vector<db::StoredTrial>(db::Transaction&)>;

const v1::Timing& timing_of(const db::StoredTrial& result) {
  return result.trial.profile().timing();
}

double median_of(const db::StoredTrial& result) { return timing_of(result).median_us(); }

bool includes(const std::vector<db::StoredTrial>& results, const db::StoredTrial& result) {
  return std::ranges::any_of(
      results, [&](const db::StoredTrial& other) { return other.trial.id() == result.trial.id(); });
}

std::vector<db::StoredTrial> all_results(db::Transaction& transaction, int64_t ranking) {
  return db::best_results(transaction, ranking, std::numeric_limits<int>::max());
}

// A gain is a ratio to the default mapping's time, so that is taken again whenever the winner's is.
void add_default_mapping(db::Transaction& transaction, int64_t ranking,
                         std::vector<db::StoredTrial>& nominees) {
  const std::string source_hash = db::get_ranking(transaction, ranking).default_source_hash;
  for (db::StoredTrial& result : all_results(transaction, ranking)) {
    if (result.trial.source_hash() == source_hash && !includes(nominees, result)) {
      nominees.push_back(std::move(result));
    }
  }
}

struct Entrants {
  std::vector<db::StoredTrial> results;
  std::vector<v1::Bundle> bundles;
};

// A rival whose binary can no longer be made stays out.
Entrants gather_entrants(RunningJob& job, const Nomination& nominate) {
  std::vector<FoundResult> nominees;
  {
    db::Transaction transaction = job.workshop().database().read();
    std::vector<db::StoredTrial> results = nominate(transaction);
    if (!results.empty()) add_default_mapping(transaction, job.origin().ranking, results);
    for (db::StoredTrial& result : results) {
      nominees.push_back(gather_result(transaction, std::move(result)));
    }
  }
  Entrants entrants;
  for (const FoundResult& nominee : nominees) {
    try {
      entrants.bundles.push_back(
          bundle_of_result(job.workshop(), job.program(), nominee, job.stop()));
      entrants.results.push_back(nominee.stored);
    } catch (const NotFoundError&) {
      continue;
    }
  }
  return entrants;
}

void retime(const v1::Timing& timing, v1::Profile& profile) {
  const double scale = timing.median_us() / profile.timing().median_us();
  for (v1::LaunchProfile& launch : *profile.mutable_launches()) {
    launch.set_time_us(launch.time_us() * scale);
  }
  *profile.mutable_timing() = timing;
}

// The lowest time among the results that stayed out of the rounds.
double fastest_outsider_us(const RunningJob& job, const std::vector<db::StoredTrial>& entrants) {
  db::Transaction transaction = job.workshop().database().read();
  double lowest_us = std::numeric_limits<double>::infinity();
  for (const db::StoredTrial& result : all_results(transaction, job.origin().ranking)) {
    if (!includes(entrants, result)) lowest_us = std::min(lowest_us, median_of(result));
  }
  return lowest_us;
}

// A loser stands before the results that stayed out only if it is faster than they all are, once
// the slowing that the winner's two times show is allowed for. Otherwise its time places it.
void give_verdicts(const measure::Rounds& rounds, double outsider_us,
                   std::vector<db::StoredTrial>& results) {
  const measure::FinalRanking ranking = measure::rank_rounds(rounds.series);
  const double slowing =
      std::max(1.0, rounds.series.front().timing.median_us() / median_of(results.front()));
  for (size_t i = 0; i < results.size(); ++i) {
    retime(rounds.series[i].timing, *results[i].trial.mutable_profile());
    const db::Standing lost = median_of(results[i]) <= outsider_us * slowing
                                  ? db::Standing::kBeaten
                                  : db::Standing::kUnplaced;
    results[i].standing = ranking.tied[i] ? db::Standing::kTied : lost;
  }
  results[ranking.winner].standing = db::Standing::kWinner;
}

int64_t winner_of(db::Transaction& transaction, int64_t ranking) {
  const std::vector<db::StoredTrial> best = db::best_results(transaction, ranking, 1);
  return best.empty() ? 0 : best.front().trial.id();
}

// False, storing nothing, if another job has replaced `incumbent` meanwhile.
bool store_verdicts(RunningJob& job, Contest contest, int64_t incumbent, const Entrants& entrants) {
  const db::TrialOrigin& origin = job.origin();
  bool stands = false;
  job.update([&](db::Transaction& transaction) {
    stands = winner_of(transaction, origin.ranking) == incumbent;
    if (!stands) return;
    db::place_results(transaction, origin.ranking, entrants.results);
    for (size_t i = 0; i < entrants.results.size(); ++i) {
      const v1::Trial& trial = entrants.results[i].trial;
      db::offer_bundle(transaction, origin.ranking, trial.id(), entrants.bundles[i]);
      if (contest == Contest::kRefresh && trial.job() != std::to_string(origin.job)) {
        db::count_retimed(transaction, origin.job, 1);
      }
    }
  });
  return stands;
}

void disqualify(RunningJob& job, db::StoredTrial culprit, const measure::Rounds& rounds) {
  culprit.trial.set_outcome(rounds.outcome);
  culprit.trial.set_reason("when it was timed again, " + rounds.reason);
  db::TrialOrigin origin = job.origin();
  origin.toolchain = culprit.toolchain;
  job.update([&](db::Transaction& transaction) {
    db::revise_trial(transaction, origin, culprit.trial, {});
  });
}

void hold(RunningJob& job, Contest contest, const Nomination& nominate) {
  int unexplained_failures = 0;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    int64_t incumbent = 0;
    Entrants entrants = gather_entrants(job, [&](db::Transaction& transaction) {
      incumbent = winner_of(transaction, job.origin().ranking);
      return nominate(transaction);
    });
    if (entrants.results.empty()) return;
    const bool is_unopposed =
        entrants.results.size() == 1 && entrants.results.front().trial.id() == incumbent;
    if (is_unopposed && contest != Contest::kRefresh) return;
    const measure::Rounds rounds =
        job.device().time_in_rounds(job.request().problem(), entrants.bundles, job.stop());
    if (rounds.outcome == v1::OUTCOME_OK) {
      give_verdicts(rounds, fastest_outsider_us(job, entrants.results), entrants.results);
      if (store_verdicts(job, contest, incumbent, entrants)) return job.inherit_best();
    } else if (rounds.culprit && refutes(rounds.outcome)) {
      disqualify(job, entrants.results.at(*rounds.culprit), rounds);
      job.inherit_best();
    } else if (contest == Contest::kChallenge) {
      return;  // the final ranking tries again
    } else if (++unexplained_failures == 2) {
      throw std::runtime_error("the best results could not be timed against each other: " +
                               rounds.reason);
    }
  }
}

// The best of each stretch of the job. If the GPU slowed down, the lowest times are all early ones.
std::vector<db::StoredTrial> best_of_each_stretch(db::Transaction& transaction,
                                                  const db::TrialOrigin& origin) {
  std::vector<v1::Trial> trials =
      db::trials_of_job(transaction, origin.job, 0, std::numeric_limits<int>::max());
  const std::string stage = db::stage_of_ranking(transaction, origin.job, origin.ranking);
  std::erase_if(trials, [&](const v1::Trial& trial) { return trial.stage() != stage; });
  std::map<size_t, std::pair<double, int64_t>> fastest;  // a time and a trial, by stretch
  for (size_t i = 0; i < trials.size(); ++i) {
    if (trials[i].outcome() != v1::OUTCOME_OK) continue;
    const std::pair entry(trials[i].profile().timing().median_us(), trials[i].id());
    auto& best = fastest.emplace(i * kStretches / trials.size(), entry).first->second;
    best = std::min(best, entry);
  }
  std::vector<db::StoredTrial> results;
  for (const auto& [stretch, best] : fastest) {
    std::optional<db::StoredTrial> result = db::find_trial(transaction, best.second);
    if (result && result->ranked && result->ranking == origin.ranking) {
      results.push_back(*std::move(result));
    }
  }
  return results;
}

// The winner, whatever the pins say, and rivals that agree with them and are not among `timed`.
std::vector<db::StoredTrial> choose_finalists(db::Transaction& transaction, const RunningJob& job,
                                              Contest contest, const std::set<int64_t>& timed) {
  std::vector<db::StoredTrial> results = all_results(transaction, job.origin().ranking);
  if (results.empty()) return results;
  std::vector<db::StoredTrial> finalists = {results.front()};
  const auto agrees = [&](const db::StoredTrial& result) {
    return job.agrees_with_pins(result.trial.options());
  };
  std::ranges::stable_sort(results, {}, median_of);
  const auto fastest = std::ranges::find_if(results, agrees);
  if (fastest == results.end()) return finalists;
  const double lowest_us = median_of(*fastest);
  const auto nominate = [&](const db::StoredTrial& result) {
    if (finalists.size() < measure::kMostFinalists && !includes(finalists, result) &&
        !timed.contains(result.trial.id()) &&
        (contest == Contest::kRefresh || measure::deserves_final(timing_of(result), lowest_us)) &&
        agrees(result)) {
      finalists.push_back(result);
    }
  };
  std::ranges::for_each(best_of_each_stretch(transaction, job.origin()), nominate);
  std::ranges::for_each(results, nominate);
  return finalists;
}

}  // namespace

void challenge_winner(RunningJob& job, int64_t trial, const v1::Timing& timing) {
  if (!job.is_on_gpu()) return;
  hold(job, Contest::kChallenge, [&](db::Transaction& transaction) {
    std::vector<db::StoredTrial> pair = db::best_results(transaction, job.origin().ranking, 1);
    if (pair.empty() || !measure::deserves_challenge(timing, timing_of(pair.front()))) {
      return std::vector<db::StoredTrial>();
    }
    // Another job may have stored the same binary first, and then this trial does not rank.
    std::optional<db::StoredTrial> challenger = db::find_trial(transaction, trial);
    if (!challenger || !challenger->ranked || trial == pair.front().trial.id()) {
      return std::vector<db::StoredTrial>();
    }
    pair.push_back(*std::move(challenger));
    return pair;
  });
}

void rank_finalists(RunningJob& job) {
  if (!job.is_on_gpu()) return;
  job.set_activity("timing the finalists in turns");
  // Only the ranking's winner is safe from a low time of a faster hour. So the finals go on while
  // the best within the pins is one that they have not timed.
  std::set<int64_t> timed;
  for (int held = 0; held < kMostFinals; ++held) {
    const Contest contest =
        job.request().refresh() && held == 0 ? Contest::kRefresh : Contest::kFinal;
    std::vector<db::StoredTrial> finalists;
    hold(job, contest, [&](db::Transaction& transaction) {
      return finalists = choose_finalists(transaction, job, contest, timed);
    });
    for (const db::StoredTrial& finalist : finalists) timed.insert(finalist.trial.id());
    db::Transaction transaction = job.workshop().database().read();
    const std::optional<db::StoredTrial> best = job.best_within_pins(transaction);
    if (!best || timed.contains(best->trial.id())) return;
  }
}

}  // namespace tctune::server
