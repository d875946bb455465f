#include "server/lookup.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "proto/error.h"
#include "server/presenter.h"

namespace tctune::server {
namespace {

std::string_view word_for(v1::Numerics numerics) {
  if (numerics == v1::NUMERICS_TF32) return "tf32";
  return numerics == v1::NUMERICS_FAST ? "fast" : "strict";
}

std::string_view word_for(v1::TimingKind kind) {
  return kind == v1::TIMING_KIND_MEASURED ? "measured" : "estimated";
}

// How a stored ranking of the same program differs from the one that is wanted.
struct Difference {
  std::vector<std::string> fields;
  double size_distance = 0;

  void compare(std::string_view field, const auto& stored, const auto& asked) {
    if (stored == asked) return;
    fields.push_back(fmt::format("{} (stored {}, asked {})", field, stored, asked));
  }

  bool operator<(const Difference& other) const {
    return std::tuple(fields.size(), size_distance) <
           std::tuple(other.fields.size(), other.size_distance);
  }
};

Difference difference_of(const db::Ranking& stored, const lang::Program& program,
                         const Wanted& wanted) {
  Difference difference;
  for (size_t i = 0; i < program.sizes.size(); ++i) {
    const lang::Size& size = program.sizes[i];
    difference.compare("size " + size.name, stored.sizes.at(i), size.value);
    difference.size_distance += std::abs(std::log(stored.sizes.at(i)) - std::log(size.value));
  }
  difference.compare("numerics", word_for(stored.numerics), word_for(numerics_of(program)));
  difference.compare("target", stored.target.name(), wanted.target);
  if (wanted.kind) difference.compare("timing", word_for(stored.kind), word_for(*wanted.kind));
  return difference;
}

std::string describe_nearest(db::Transaction& transaction, const lang::Program& program,
                             const Wanted& wanted) {
  std::vector<Difference> differences;
  for (const db::Ranking& stored : db::rankings_of_program(transaction, program.program_key)) {
    differences.push_back(difference_of(stored, program, wanted));
  }
  if (!differences.empty()) {
    const Difference& nearest = *std::min_element(differences.begin(), differences.end());
    return fmt::format("the nearest result differs in {}", fmt::join(nearest.fields, ", "));
  }
  if (db::has_namesake(transaction, program.name, program.program_key)) {
    return "the nearest is a definition of the same name whose program differs: in its "
           "statements, its types or its template constants";
  }
  return "this program has no result at any size or on any target";
}

std::string describe_request(const lang::Program& program, const Wanted& wanted) {
  std::string text = program.name;
  for (const lang::Size& size : program.sizes) {
    text +=
        fmt::format("{}{}={}", &size == program.sizes.data() ? " at " : ",", size.name, size.value);
  }
  return text + " on " + wanted.target;
}

std::string target_name(Workshop& workshop, const std::string& target) {
  try {
    return workshop.devices().target(target).name();
  } catch (const InputError&) {
    db::Database* database = workshop.existing_database();
    if (database == nullptr) throw;
    if (db::Transaction transaction = database->read(); !db::has_target(transaction, target)) throw;
    return target;
  }
}

}  // namespace

Wanted resolve_wanted(Workshop& workshop, const std::string& target, v1::DeviceKind device) {
  if (checked_kind(device) == v1::DEVICE_KIND_CPU) {
    throw InputError("the cpu device has no results: use auto, cuda or emulator");
  }
  Wanted wanted = {.target = target_name(workshop, target)};
  if (device == v1::DEVICE_KIND_CUDA) wanted.kind = v1::TIMING_KIND_MEASURED;
  if (device == v1::DEVICE_KIND_EMULATOR) wanted.kind = v1::TIMING_KIND_ESTIMATED;
  return wanted;
}

db::Database& database_to_read(Workshop& workshop) {
  db::Database* database = workshop.existing_database();
  if (database == nullptr) {
    throw NotFoundError(fmt::format("nothing is stored: the database {} does not exist yet",
                                    workshop.database_path().string()));
  }
  return *database;
}

std::optional<db::Ranking> find_ranking(db::Transaction& transaction, const lang::Program& program,
                                        const Wanted& wanted) {
  const std::vector<db::Ranking> rankings = db::rankings_of_problem(transaction, program.key);
  for (const v1::TimingKind kind : {v1::TIMING_KIND_MEASURED, v1::TIMING_KIND_ESTIMATED}) {
    if (wanted.kind.value_or(kind) != kind) continue;
    for (const db::Ranking& ranking : rankings) {
      if (ranking.kind == kind && ranking.target.name() == wanted.target) return ranking;
    }
  }
  return std::nullopt;
}

void check_agreement(db::Transaction& transaction, const db::StoredTrial& stored,
                     const Wanted& wanted) {
  const db::Ranking ranking = db::get_ranking(transaction, stored.ranking);
  Difference difference;
  if (!wanted.target.empty()) difference.compare("target", ranking.target.name(), wanted.target);
  if (wanted.kind) difference.compare("timing", word_for(ranking.kind), word_for(*wanted.kind));
  if (difference.fields.empty()) return;
  throw InputError(fmt::format("trial {} differs from the request in {}", stored.trial.id(),
                               fmt::join(difference.fields, ", ")));
}

db::Ranking require_ranking(db::Transaction& transaction, const lang::Program& program,
                            const Wanted& wanted) {
  if (auto ranking = find_ranking(transaction, program, wanted)) return *std::move(ranking);
  throw NotFoundError(fmt::format("nothing is stored for {}; {}", describe_request(program, wanted),
                                  describe_nearest(transaction, program, wanted)));
}

db::StoredTrial require_rank(db::Transaction& transaction, const db::Ranking& ranking, int rank) {
  if (rank <= ranking.keep) {
    std::vector<db::StoredTrial> found = db::best_results(transaction, ranking.id, 1, rank - 1);
    if (!found.empty()) return std::move(found.front());
  }
  const int count = db::count_results(transaction, ranking.id);
  throw NotFoundError(fmt::format(
      "rank {} is beyond what is kept; the nearest is rank {} ({} results on {}: {}, of which up "
      "to {} keep their kernels)",
      rank, std::min(count, ranking.keep), word_for(ranking.kind), ranking.target.name(), count,
      ranking.keep));
}

db::StoredTrial require_result(db::Transaction& transaction, const lang::Program& program,
                               int64_t trial) {
  std::optional<db::StoredTrial> stored = db::find_trial(transaction, trial);
  if (!stored) throw NotFoundError(fmt::format("there is no trial {}", trial));
  if (db::get_ranking(transaction, stored->ranking).problem_key != program.key) {
    throw NotFoundError(fmt::format("trial {} belongs to another problem", trial));
  }
  if (stored->trial.outcome() != v1::OUTCOME_OK) {
    throw NotFoundError(fmt::format("trial {} failed: {}", trial, stored->trial.reason()));
  }
  return *std::move(stored);
}

}  // namespace tctune::server
