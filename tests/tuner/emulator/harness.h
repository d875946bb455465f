#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tuner/emulator/emulator.h"

namespace tctune::emulator::testing {

// CUDA to PTX, through NVRTC. Throws with the log on an error.
std::string compile(const std::string& cuda, std::vector<std::string> flags = {});
// A file under tests/tuner/emulator/.
std::string read_fixture(const std::string& name);

// Uniform in [low, high), and the same on every run.
std::vector<float> random_floats(size_t count, unsigned seed, float low = -1, float high = 1);

// Builds up a launch. Vectors are mapped as they are, so they must outlive it and not move.
class Call {
 public:
  Call(const Module& module, std::string kernel, Dim3 grid, Dim3 block, uint32_t shared_bytes = 0)
      : module_(module), launch_{std::move(kernel), grid, block, shared_bytes} {}

  template <typename T>
  Call& in(const std::string& name, const std::vector<T>& values, uint64_t alignment = 256) {
    return value(memory_.map_read_only(name, std::as_bytes(std::span(values)), alignment));
  }
  template <typename T>
  Call& out(const std::string& name, std::vector<T>& values) {
    return value(memory_.map(name, std::as_writable_bytes(std::span(values)), Access::kWritable));
  }
  Call& value(uint64_t bits) {
    arguments_.push_back(bits);
    return *this;
  }

  Statistics run(const RunOptions& options = {});

 private:
  const Module& module_;
  Launch launch_;
  AddressSpace memory_;
  std::vector<uint64_t> arguments_;
};

}  // namespace tctune::emulator::testing
