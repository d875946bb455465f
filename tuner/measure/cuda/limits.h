#pragma once

#include <cstdint>
#include <string>

#include "codegen/runtime/plan.h"
#include "tuner/measure/executor.h"

// What a GPU's figures say about a time that was measured on it.
namespace tctune::measure::cuda {

// No run of `plan` that does `work` from a cold cache can be this fast, even on an overclocked
// card. A time below it shows that the timing is broken, not that the kernel is good.
double floor_us(const runtime::Plan& plan, const LeastWork& work, const v1::Target& target);

// Fills roofline_us and limit, from the profile's time and occupancy. A GPU gives no counters
// without a profiler, so this knows only the sizes of the launch's tensors.
void explain(const runtime::Plan& plan, const runtime::Launch& launch, const v1::Target& target,
             v1::LaunchProfile& profile);

}  // namespace tctune::measure::cuda
