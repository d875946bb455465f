#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "db/jobs.h"
#include "server/workshop.h"

namespace tctune::server {

class Presenter;

inline constexpr int kMostKept = 1000;

// All that the database holds of a problem.
db::Problem problem_row(const Presenter& presenter);

// A request that has passed every check, with all that is needed to store it.
struct AcceptedJob {
  v1::Job description;  // the fields that never change
  db::Problem problem;
  db::Toolchain toolchain;
  std::string default_source_hash;
  // Why it must wait for a worker. Its device is then a guess, and its request's is as it was sent.
  std::string shortage;
  // It may join a job that has any of these. The first is its own.
  std::vector<std::string> work_keys;
};

// Whether it times stored results again and runs no search.
bool only_refreshes(const v1::StartJobRequest& request);

// Throws InputError, or std::runtime_error without NVRTC. It opens no database and compiles
// nothing.
AcceptedJob accept_job(Workshop& workshop, const v1::StartJobRequest& request);

// The job as it would be for one stage of its program, on the same device.
AcceptedJob job_for_stage(AcceptedJob whole, const v1::Problem& stage, const v1::Options& pins);

// The same for requests that are equal, whatever their ids.
std::string digest_of(v1::StartJobRequest request);

// Returns the id of the ranking that the job's trials join.
int64_t open_ranking(db::Transaction& transaction, const AcceptedJob& job);

// The search's name for a strategy. Throws InputError.
std::string strategy_name(v1::Strategy strategy);

}  // namespace tctune::server
