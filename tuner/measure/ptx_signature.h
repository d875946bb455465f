#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tctune::measure {

struct KernelParameter {
  int64_t size = 0;
  char kind = 'b';  // the letter of its PTX type: b, u, s or f
};

struct KernelSignature {
  std::vector<KernelParameter> parameters;
  int64_t most_threads = 1024;
  std::vector<int64_t> required_block;  // empty, or x, y and z
};

// The kernels that PTX defines, by name. It reads only their headings, so unlike the emulator it
// accepts any instruction.
std::map<std::string, KernelSignature> read_signatures(std::string_view ptx);

}  // namespace tctune::measure
