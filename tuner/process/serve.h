#pragma once

#include <functional>
#include <span>
#include <string>

#include "tuner/process/descriptor.h"

namespace tctune::process {

using Handler =
    std::function<std::string(const std::string& request, std::span<const Descriptor> descriptors)>;

// Whether a Child started this process.
bool has_parent();

// The main loop of a child. The process ends as soon as its parent does, even within a handler.
[[noreturn]] void serve(const Handler& handler);

}  // namespace tctune::process
