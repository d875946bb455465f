#pragma once

#include <vector>

#include "db/trials.h"
#include "tuner/search/strategy.h"

namespace tctune::server {

// The trials of the same program in the few rankings that are most like the job's own: nearest in
// sizes, numerics and target first.
std::vector<search::History> related_histories(db::Transaction& transaction,
                                               const db::TrialOrigin& job,
                                               std::string_view program_key);

}  // namespace tctune::server
