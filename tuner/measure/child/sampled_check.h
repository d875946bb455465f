#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tuner/measure/child/emulator_executor.h"
#include "tuner/measure/child/sampled_result.h"

namespace tctune::measure {

// Whether the hints say what every launch leaves for the next, and where every output comes from.
// Throws std::invalid_argument for one that does not fit the manifest or the program.
bool can_sample(const v1::Manifest& manifest, const Expectations& expectations,
                std::span<const v1::ResultHint> hints);

struct SampledPass {
  std::vector<emulator::Statistics> statistics;  // of each launch; only from the random pass
  std::optional<Doubt> doubt;                    // the gravest
  int64_t blocks_run = 0;
  double worst_error = 0;
};

// Runs a few blocks of each launch of the loaded plan, checks what they wrote, and gives later
// launches the rest from the reference. A launch may write only its results, and finds them
// poisoned. Throws WrongResult and KernelFault.
SampledPass check_sample(const EmulatorExecutor& executor, const Expectations& expectations,
                         std::span<const v1::ResultHint> hints, reference::Pass pass,
                         Patterns& patterns);

}  // namespace tctune::measure
