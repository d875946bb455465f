#include "tuner/compile/toolkit.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>

#include "tuner/process/child.h"

namespace tctune::compile {

std::vector<std::filesystem::path> library_directories() {
  const std::filesystem::path programs = process::program_directory();
  std::vector<std::filesystem::path> directories = {programs, programs.parent_path() / "lib/tctune",
                                                    programs.parent_path() / "lib",
                                                    TCTUNE_CUDA_LIBRARY_DIRECTORY};
  for (const char* root : std::initializer_list<const char*>{
           std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"}) {
    if (root == nullptr || *root == '\0') continue;
    directories.push_back(std::filesystem::path(root) / "lib64");
    directories.push_back(std::filesystem::path(root) / "lib");
  }
  return directories;
}

void* open_cuda_library(const std::filesystem::path& directory, const std::string& name) {
  for (int major : {13, 12}) {
    const std::filesystem::path file = directory / fmt::format("lib{}.so.{}", name, major);
    if (void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

}  // namespace tctune::compile
