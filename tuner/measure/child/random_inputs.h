#pragma once

#include <vector>

#include "tctune/v1/bundle.pb.h"
#include "tuner/process/memory.h"

namespace tctune::measure {

// Memory for each of a manifest's tensors, with random values in the inputs and zeros elsewhere.
// If the manifest names its program, the inputs suit the way the program uses them. Otherwise
// integers stay below every dimension that they could index.
std::vector<process::Mapping> make_random_tensors(const v1::Manifest& manifest);

}  // namespace tctune::measure
