#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "tests/support/files.h"

namespace tctune::testing {

// The folder of the stand-in libcuda.so.1, for a child process's LD_LIBRARY_PATH. docs/gpu.md lists
// the variables that configure it.
std::filesystem::path stand_in_directory();

// A copy of the stand-in under a new name. Loading it gives a driver with a state of its own, so
// tests in one process cannot disturb each other. `environment` is set for the life of this object.
class PrivateStandIn {
 public:
  using Variables = std::map<std::string, std::string>;

  explicit PrivateStandIn(Variables environment = {});
  ~PrivateStandIn();

  std::string library() const { return folder_.path() / "libcuda.so.1"; }

  // What the library exports under `name`, or null.
  template <typename Function>
  Function exported(const char* name) const {
    return reinterpret_cast<Function>(find(name));
  }

 private:
  void* find(const char* name) const;

  TemporaryDirectory folder_;
  Variables environment_;
  Variables replaced_;
};

}  // namespace tctune::testing
