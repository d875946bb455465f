#pragma once

#include <vector>

#include "client/cli/chrome_trace.h"
#include "proto/phases.h"
#include "tctune/v1/service.pb.h"

// Runs and jobs as timelines. Kernels' times never share a track with the wall clock's.
namespace tctune::cli {

// Among the command's own phases, the one within which the response's took place.
inline constexpr char kRequestPhase[] = "compute";

ChromeTrace trace_of_run(const Phases& command, const v1::RunResponse& response);

ChromeTrace trace_of_job(const v1::Job& job, const std::vector<v1::Trial>& trials);

}  // namespace tctune::cli
