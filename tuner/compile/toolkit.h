#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tctune::compile {

// Where CUDA's libraries may be, best first: beside this program, where the build found them, under
// CUDA_HOME or CUDA_PATH, and in /usr/local/cuda.
std::vector<std::filesystem::path> library_directories();

// The library `name` (such as "nvrtc") of CUDA 13 or 12 in `directory`, or where the system's
// loader looks if `directory` is empty. Null if there is none. It is never unloaded.
void* open_cuda_library(const std::filesystem::path& directory, const std::string& name);

}  // namespace tctune::compile
