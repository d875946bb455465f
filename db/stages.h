#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "db/database.h"

// A job that tunes stage by stage stores each stage's trials in a ranking of that stage's own
// problem, where any other job finds them.
namespace tctune::db {

// The filename of a problem that has been met only as a stage.
inline constexpr std::string_view kStageFilename = "<stage>";

// A job's trials of other problems than its own, by key.
std::map<std::string, int> count_stage_trials(Transaction& transaction, int64_t job);

// The key of a ranking's problem, or empty if that is the job's own.
std::string stage_of_ranking(Transaction& transaction, int64_t job, int64_t ranking);

// The keys of the stages that the jobs of a problem list.
std::set<std::string> stages_of_problem(Transaction& transaction, const std::string& key);

}  // namespace tctune::db
