#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "db/database.h"
#include "db/rankings.h"
#include "tctune/v1/bundle.pb.h"
#include "tctune/v1/result.pb.h"

// Trials, their order, and the bundles of the best. Everything here has canonical tensor names. A
// result is a trial whose outcome is ok.
namespace tctune::db {

// With the same toolchain, the same source gives the same binary.
struct Toolchain {
  int generator = 0;
  std::string nvrtc;
};

struct TrialOrigin {
  int64_t ranking = 0;
  int64_t job = 0;
  Toolchain toolchain;
};

struct StoredTrial {
  v1::Trial trial;
  int64_t ranking = 0;
  bool bundle_kept = false;
};

// Returns the trial's id. A result among the ranking's best keeps `bundle`, and the one that it
// displaces loses its own. The ranking takes each binary once.
int64_t add_trial(Transaction& transaction, const TrialOrigin& origin, const v1::Trial& trial,
                  const v1::Bundle& bundle);

// Gives the verdict of a later check, in `trial`, to every result with its source and toolchain.
// One that is no longer ok leaves the ranking.
void revise_trial(Transaction& transaction, const TrialOrigin& origin, const v1::Trial& trial,
                  const v1::Bundle& bundle);

std::optional<StoredTrial> find_trial(Transaction& transaction, int64_t id);

// Fastest first, and the earlier of equals first.
std::vector<StoredTrial> best_results(Transaction& transaction, int64_t ranking, int count,
                                      int skip = 0);
std::optional<StoredTrial> best_result_where(Transaction& transaction, int64_t ranking,
                                             const std::function<bool(const v1::Trial&)>& accept);
int count_results(Transaction& transaction, int64_t ranking);

// The place of a result's binary in its ranking, from 1.
int rank_of(Transaction& transaction, int64_t trial);

// The time of the default mapping, if it is a result.
std::optional<double> default_time_us(Transaction& transaction, const Ranking& ranking);

// Both oldest first.
std::vector<v1::Trial> trials_of_ranking(Transaction& transaction, int64_t ranking,
                                         const Toolchain& toolchain);
std::vector<v1::Trial> trials_of_job(Transaction& transaction, int64_t job, int64_t after_trial,
                                     int count);

std::optional<v1::Bundle> find_bundle(Transaction& transaction, int64_t trial);

// Stores the bundle of a result if it is among its ranking's best, and drops those that are not.
void offer_bundle(Transaction& transaction, int64_t ranking, int64_t trial,
                  const v1::Bundle& bundle);

}  // namespace tctune::db
