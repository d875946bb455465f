#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tctune/v1/target.pb.h"

namespace tctune::codegen {

inline constexpr std::string_view kDefaultTarget = "h100";

// The GPUs that can be planned for without a device.
const std::vector<v1::Target>& known_targets();

// Ignores case, spaces and dashes. Throws InputError, listing the known names.
const v1::Target& find_target(std::string_view name);

// Such as "sm_90".
std::string architecture_of(const v1::Target& target);

}  // namespace tctune::codegen
