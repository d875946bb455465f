#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "codegen/lang/program.h"
#include "db/trials.h"
#include "server/workshop.h"

// Finds stored results, and says what is nearest when there are none. It needs no GPU.
namespace tctune::server {

struct Wanted {
  std::string target;                  // its exact name
  std::optional<v1::TimingKind> kind;  // if absent: measured if there is any, else estimated
};

// The target may be one that only the database knows. Throws InputError.
Wanted resolve_wanted(Workshop& workshop, const std::string& target, v1::DeviceKind device);

// Throws NotFoundError if there is no database yet.
db::Database& database_to_read(Workshop& workshop);

// Of several rankings that fit, such as those of two drivers, the one with the latest job.
std::optional<db::Ranking> find_ranking(db::Transaction& transaction, const lang::Program& program,
                                        const Wanted& wanted);

// Throws InputError if a trial is not of the target or the kind of time that is wanted. An empty
// target agrees with any.
void check_agreement(db::Transaction& transaction, const db::StoredTrial& stored,
                     const Wanted& wanted);

// The rest throw NotFoundError.
db::Ranking require_ranking(db::Transaction& transaction, const lang::Program& program,
                            const Wanted& wanted);
db::StoredTrial require_rank(db::Transaction& transaction, const db::Ranking& ranking, int rank);
db::StoredTrial require_result(db::Transaction& transaction, const lang::Program& program,
                               int64_t trial);

}  // namespace tctune::server
