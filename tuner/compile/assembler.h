#pragma once

#include <optional>

#include "tctune/v1/child.pb.h"

namespace tctune::compile {

// Assembles a task's PTX in a child process, with the toolkit's ptxas or else with nvJitLink. With
// neither, the report has succeeded but holds no cubin.
v1::CompileReport assemble_ptx(const v1::CompileTask& task);

// Nothing if the library is not there.
std::optional<v1::CompileReport> assemble_with_jit_link(const v1::CompileTask& task);

}  // namespace tctune::compile
