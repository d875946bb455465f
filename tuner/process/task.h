#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <stop_token>
#include <string>

#include "tctune/v1/child.pb.h"
#include "tuner/process/child.h"

// The messages of child.proto over a Child, with exceptions carried across.
namespace tctune::process {

// The command for tctune-child: `program`, or if that is empty the one beside this program.
// `role` only labels the process.
Command child_command(const std::filesystem::path& program, std::string role);

// Throws what Child::call() throws, and what the child's handler threw: InfeasibleError and
// InputError as themselves, anything else as std::runtime_error.
v1::ChildResponse perform(Child& child, const v1::ChildRequest& request,
                          std::span<const int> descriptors, Deadline deadline,
                          const std::stop_token& stop);

using TaskHandler =
    std::function<v1::ChildResponse(const v1::ChildRequest&, std::span<const Descriptor>)>;

[[noreturn]] void serve_tasks(const TaskHandler& handler);

}  // namespace tctune::process
