#include "tests/driver/stand_in.h"

#include <dlfcn.h>

#include <cstdlib>

namespace tctune::testing {

std::filesystem::path stand_in_directory() { return binary_directory().parent_path() / "stand-in"; }

PrivateStandIn::PrivateStandIn(Variables environment) : environment_(std::move(environment)) {
  // Under its own soname, the copy would answer every later request for the system's driver.
  constexpr std::string_view kSoname = "libcuda.so.1";
  std::string image = read_file(stand_in_directory() / kSoname);
  write_file(library(), image.replace(image.find(kSoname), kSoname.size(), "libcopy.so.1"));
  // Whatever the user has set is meant for their real GPUs.
  environment_.try_emplace("CUDA_VISIBLE_DEVICES", "0,1,2,3");
  for (const auto& [name, value] : environment_) {
    if (const char* earlier = std::getenv(name.c_str())) replaced_[name] = earlier;
    setenv(name.c_str(), value.c_str(), 1);
  }
}

PrivateStandIn::~PrivateStandIn() {
  for (const auto& [name, value] : environment_) unsetenv(name.c_str());
  for (const auto& [name, value] : replaced_) setenv(name.c_str(), value.c_str(), 1);
}

void* PrivateStandIn::find(const char* name) const {
  void* handle = dlopen(library().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  return dlsym(handle, name);
}

}  // namespace tctune::testing
