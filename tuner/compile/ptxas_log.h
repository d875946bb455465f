#pragma once

#include <string_view>
#include <vector>

#include "tctune/v1/bundle.pb.h"

namespace tctune::compile {

// Each kernel's resources, by name, from what `ptxas -v` printed. The cubin does not record spills.
std::vector<v1::KernelResources> parse_resources(std::string_view log);

}  // namespace tctune::compile
