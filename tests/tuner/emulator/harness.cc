#include "tests/tuner/emulator/harness.h"

#include <nvrtc.h>

#include <random>
#include <stdexcept>

#include "tests/support/files.h"

namespace tctune::emulator::testing {

std::string compile(const std::string& cuda, std::vector<std::string> flags) {
  flags.insert(flags.end(), {"-arch=compute_90", "-std=c++17", "-I" TCTUNE_CUDA_INCLUDE_DIRECTORY});
  std::vector<const char*> arguments;
  arguments.reserve(flags.size());
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  const std::string source = "#define KERNEL extern \"C\" __global__ void\n" + cuda;
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, source.c_str(), "test.cu", 0, nullptr, nullptr);
  const bool compiled =
      nvrtcCompileProgram(program, arguments.size(), arguments.data()) == NVRTC_SUCCESS;
  size_t size = 0;
  (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
  std::string text(size, '\0');
  (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, text.data());
  nvrtcDestroyProgram(&program);
  if (!compiled) throw std::runtime_error(text);
  return text;
}

std::string read_fixture(const std::string& name) {
  return tctune::testing::read_file(tctune::testing::source_directory() / "tests/tuner/emulator" /
                                    name);
}

std::vector<float> random_floats(size_t count, unsigned seed, float low, float high) {
  std::mt19937 engine(seed);
  std::vector<float> values(count);
  for (float& value : values) value = low + (high - low) * (engine() >> 8) * 0x1p-24F;
  return values;
}

Statistics Call::run(const RunOptions& options) {
  if (const KernelInfo* kernel = module_.find_kernel(launch_.kernel)) {
    launch_.parameters = pack_parameters(*kernel, arguments_);
  }
  return emulator::run(module_, memory_, launch_, options);
}

}  // namespace tctune::emulator::testing
