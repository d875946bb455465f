#pragma once

#include <functional>

#include "codegen/generate.h"
#include "tuner/search/exploration.h"
#include "tuner/search/tuning_loop.h"

namespace tctune::search {

// What the loop needs of the code generator for one program, target and set of pins.
struct Mappings {
  Space space;
  // Each of these throws InputError if there is no such mapping.
  std::function<Point()> default_point;
  std::function<codegen::Generated(const v1::Options&)> generate;
};

// The program must outlive the result. Throws InputError for malformed pins.
Mappings mappings_of(const lang::Program& program, const v1::Target& target,
                     const v1::Options& pinned);

// Throws InfeasibleError, with the default mapping's reason, if neither it nor a wide sample of the
// others can be generated.
void require_feasible(const Mappings& mappings);

// Whether a point, perhaps from another job, has every value that `pins` fixes in the space.
bool agrees_with_pins(const Exploration& exploration, const Point& pins, const Point& point);

// tune() over any mappings.
TuningSummary tune(const TuningRequest& request, const Mappings& mappings,
                   compile::Compiler& compiler, measure::Device& device,
                   const std::stop_token& stop, const TrialCallback& on_trial);

}  // namespace tctune::search
