#pragma once

#include <chrono>

#include "server/access/errors.h"

namespace tctune::server {

// The call came, or was still going, when the service shut down.
class ShutdownError : public UnavailableError {
 public:
  ShutdownError() : UnavailableError("the server is shutting down") {}
};

struct JobQueueOptions {
  // With a fleet, for each model of GPU.
  int running_jobs = 2;
  // How long after its owner falls silent a job counts as abandoned.
  std::chrono::milliseconds lease{10'000};
  // How long a job runs before it gives way to a user who has fewer running.
  std::chrono::milliseconds turn = std::chrono::minutes(10);
  // How long a server's job pauses on a full disk before it tries again.
  std::chrono::milliseconds disk_pause{5'000};
  // A program with at least so many stages is tuned stage by stage.
  int many_stages = 4;
};

}  // namespace tctune::server
