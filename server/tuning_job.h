#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>

#include "db/jobs.h"
#include "server/workshop.h"

namespace tctune::server {

// Spends what is left of a stored job's budget, commits each trial as it ends, and then ends the
// job. `on_change` follows each commit. Throws CancelledError, leaving the job's state alone, after
// a stop request or once the job is not the owner's. Any other exception is the job's failure.
void run_job(Workshop& workshop, const db::Owner& owner, int64_t id, const std::stop_token& stop,
             const std::function<void()>& on_change);

}  // namespace tctune::server
