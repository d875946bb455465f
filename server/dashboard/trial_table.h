#pragma once

#include "server/workshop.h"
#include "tctune/v1/library.pb.h"

namespace tctune::server {

// TabulateTrials, as library.proto describes it.
v1::TabulateTrialsResponse tabulate_trials(Workshop& workshop,
                                           const v1::TabulateTrialsRequest& request);

}  // namespace tctune::server
