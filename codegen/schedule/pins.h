#pragma once

#include "codegen/schedule/choice.h"
#include "tctune/v1/options.pb.h"

namespace tctune::codegen {

// Throws InputError for a value that no GPU or schedule could take.
void validate_pins(const v1::Options& options);

// Whether a pin only makes sense for some schedules, so that one with no use for it cannot be
// chosen.
bool is_structural(const std::string& name, int64_t value);

// The pins of one stage: its own fields, and the program-wide ones that it does not set. Without
// `structural`, program-wide pins of that kind are left out.
Point pins_for_stage(const v1::Options& options, int stage, bool structural);

}  // namespace tctune::codegen
