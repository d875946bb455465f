#pragma once

#include "server/running_job.h"

// Searches of a job's problem that start from what is stored, and commit each trial as it ends.
// They throw CancelledError after a stop or a drain.
namespace tctune::server {

// Spends what is left of the job's budget, and then checks the winner in full.
void run_search(RunningJob& job);

// Spends a part of the budget. It leaves the winner, and the job's activity and progress, alone.
search::Ending search_slice(RunningJob& job, const search::Budget& slice, uint64_t seed);

// Checks the winner in full, and the next best too if it fails.
void check_winner(RunningJob& job);

}  // namespace tctune::server
