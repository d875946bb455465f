#pragma once

#include <set>
#include <string>

namespace tctune::codegen {

// The small device functions that generated code calls, so that it needs no header.
class DeviceFunctions {
 public:
  // Returns `name`, and remembers that its definition is needed.
  std::string use(const std::string& name);
  // The definitions of those used.
  std::string definitions() const;

 private:
  std::set<std::string> used_;
};

}  // namespace tctune::codegen
