#pragma once

#include "tuner/measure/device.h"

namespace tctune::testing {

struct Trial {
  v1::Bundle bundle;               // under canonical names; empty if nothing was generated
  measure::Evaluation evaluation;  // OUTCOME_INFEASIBLE if the generator refused the options
};

// Generates, compiles, checks and estimates one mapping on the emulator. The children and the last
// few references are kept from call to call. Any thread may call it.
Trial evaluate_mapping(const v1::Problem& problem, const std::string& target,
                       const v1::Options& options = {},
                       measure::Thoroughness thoroughness = measure::Thoroughness::kFull);

}  // namespace tctune::testing
