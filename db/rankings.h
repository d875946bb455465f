#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "db/database.h"
#include "tctune/v1/problem.pb.h"
#include "tctune/v1/target.pb.h"
#include "tctune/v1/timing.pb.h"

// What has been tuned. A ranking holds the trials of one problem on one target that were timed
// under the same conditions, and whose times can therefore be compared.
namespace tctune::db {

// As lang::Structure.
struct Structure {
  std::string family;
  std::string statements;
  std::string widths;
  std::vector<int64_t> extents;
};

// The fastest units that a problem's arithmetic can use. These numbers are stored.
enum class Arithmetic : uint8_t { kFloat32, kFloat64, kTensor, kTf32 };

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
  Structure structure;
  Arithmetic arithmetic = Arithmetic::kFloat32;
};

// With the same toolchain, the same source gives the same binary.
struct Toolchain {
  int generator = 0;
  std::string nvrtc;

  bool operator==(const Toolchain&) const = default;
};

struct Conditions {
  std::string gpu;
  int multiprocessors = 0;
  std::string driver;
  std::string method;
  Toolchain toolchain;

  bool operator==(const Conditions&) const = default;
};

Conditions conditions_of(const v1::DeviceInfo& device, const Toolchain& toolchain);

struct Ranking {
  int64_t id = 0;
  std::string problem_key;
  std::string program_key;
  std::vector<int64_t> sizes;
  v1::Numerics numerics = v1::NUMERICS_STRICT;
  Structure structure;
  v1::Target target;
  v1::TimingKind kind = v1::TIMING_KIND_UNSPECIFIED;
  Conditions conditions;
  int keep = 0;  // how many of its best results keep their bundles
  std::string default_source_hash;
};

// Finds or adds the ranking of a problem on a device, and returns its id. Its `keep` never falls.
// Gains are stated against the result whose source has `default_source_hash`.
int64_t open_ranking(Transaction& transaction, const Problem& problem, const v1::DeviceInfo& device,
                     const Toolchain& toolchain, int keep, std::string_view default_source_hash);

// Throws NotFoundError.
Ranking get_ranking(Transaction& transaction, int64_t id);

// In these the one with the latest job comes first. The first gives every ranking that holds a
// trial, and the others only those that hold a result.
std::vector<Ranking> rankings_of_problem(Transaction& transaction, std::string_view key);
std::vector<Ranking> rankings_of_program(Transaction& transaction, std::string_view program_key);
// Also those of the program itself that were stored without a structure.
std::vector<Ranking> rankings_of_family(Transaction& transaction, const Problem& problem);

// The name, and the text and sizes as first sent. Throws NotFoundError.
std::pair<std::string, v1::Problem> describe_problem(Transaction& transaction,
                                                     std::string_view key);

// What is read about a problem's results holds for as long as its revision stays the same.
struct Revision {
  int64_t problem = 0;
  int64_t number = 0;
};

Revision revision_of(Transaction& transaction, std::string_view key);
bool is_current(Transaction& transaction, const Revision& revision);

// The target of the newest trial, if there is any.
std::optional<v1::Target> latest_target(Transaction& transaction);

bool has_target(Transaction& transaction, std::string_view name);
// Whether a definition of this name, but with another canonical form, has been tuned.
bool has_namesake(Transaction& transaction, std::string_view name, std::string_view program_key);

}  // namespace tctune::db
