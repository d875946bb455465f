#pragma once

#include "tctune/v1/child.pb.h"

// The child's side of compile::Compiler. Both functions load NVRTC on first use: from the file or
// folder that TCTUNE_NVRTC names, else from library_directories(), else through the system's
// loader. They throw std::runtime_error if there is none.
namespace tctune::compile {

v1::NvrtcReport describe_nvrtc();

v1::CompileReport compile_cuda(const v1::CompileTask& task);

}  // namespace tctune::compile
