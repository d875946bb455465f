#pragma once

#include <sys/types.h>

#include <functional>
#include <string_view>
#include <vector>

namespace tctune::testing {

// This process's living children whose first argument is `role`.
std::vector<pid_t> find_children(std::string_view role);

// False for a process that has ended, whether or not it has been waited for.
bool is_alive(pid_t process);

// Polls until `condition` holds. False if it still does not after a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace tctune::testing
