#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "db/database.h"
#include "tctune/v1/problem.pb.h"
#include "tctune/v1/target.pb.h"
#include "tctune/v1/timing.pb.h"

// What has been tuned. A ranking holds the trials of one problem whose times can be compared: those
// from one GPU model, number of SMs, driver and timing method.
namespace tctune::db {

struct Problem {
  std::string key;
  std::string program_key;
  std::string canonical_source;
  std::vector<int64_t> sizes;  // in canonical order
  v1::Numerics numerics = v1::NUMERICS_STRICT;
  std::string name;
  int64_t flops = 0;
  int64_t min_bytes = 0;
  v1::Problem as_sent;
};

struct Ranking {
  int64_t id = 0;
  std::string problem_key;
  std::vector<int64_t> sizes;
  v1::Numerics numerics = v1::NUMERICS_STRICT;
  v1::Target target;
  v1::TimingKind kind = v1::TIMING_KIND_UNSPECIFIED;
  int keep = 0;  // how many of its best results keep their bundles
  std::string default_source_hash;
};

// Finds or adds the ranking of a problem on a device, and returns its id. Its `keep` never falls.
// Gains are stated against the result whose source has `default_source_hash`.
int64_t open_ranking(Transaction& transaction, const Problem& problem, const v1::DeviceInfo& device,
                     int keep, std::string_view default_source_hash);

// Throws NotFoundError.
Ranking get_ranking(Transaction& transaction, int64_t id);

// These two give only rankings that hold a result. The one with the latest job comes first.
std::vector<Ranking> rankings_of_problem(Transaction& transaction, std::string_view key);
std::vector<Ranking> rankings_of_program(Transaction& transaction, std::string_view program_key);

bool has_target(Transaction& transaction, std::string_view name);
// Whether a definition of this name, but with another canonical form, has been tuned.
bool has_namesake(Transaction& transaction, std::string_view name, std::string_view program_key);

}  // namespace tctune::db
