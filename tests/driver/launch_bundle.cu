// Launches a bundle with the CUDA driver API and its manifest alone. It shares no code with tctune.
//
//   launch_bundle BUNDLE INPUT_FOLDER OUTPUT_FOLDER
//
// Reads INPUT_FOLDER/NAME.bin for each input and writes OUTPUT_FOLDER/NAME.bin for each output, as
// raw row-major elements. Prints the grid and block of each launch.

#include <cuda.h>

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Addresses = std::map<std::string, CUdeviceptr>;

void check(CUresult result, const std::string& action) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  throw std::runtime_error(action + ": " + (name != nullptr ? name : std::to_string(result)));
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

size_t bytes_of(const Json& tensor) {
  const std::string dtype = tensor.at("dtype");
  size_t bytes = dtype == "bool" ? 1 : std::stoi(dtype.substr(dtype.find_first_of("1368"))) / 8;
  for (const size_t extent : tensor.value("shape", std::vector<size_t>())) bytes *= extent;
  return bytes;
}

CUmodule load_module(const fs::path& bundle) {
  CUmodule module = nullptr;
  if (cuModuleLoad(&module, (bundle / "kernel.cubin").c_str()) != CUDA_SUCCESS) {
    check(cuModuleLoad(&module, (bundle / "kernel.ptx").c_str()), "loading kernel.ptx");
  }
  return module;
}

CUdeviceptr place(const Json& tensor, const fs::path& inputs) {
  const std::string name = tensor.at("name");
  const size_t bytes = bytes_of(tensor);
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes), "allocating " + name);
  if (tensor.at("role") != "input") {
    // A bundle must work whatever these held before.
    check(cuMemsetD8(address, 0xff, bytes), "filling " + name);
    return address;
  }
  const std::string contents = read_file(inputs / (name + ".bin"));
  if (contents.size() != bytes) {
    throw std::runtime_error(name + ".bin must have " + std::to_string(bytes) + " bytes");
  }
  check(cuMemcpyHtoD(address, contents.data(), bytes), "copying " + name);
  return address;
}

// Narrower values go in the low bytes, which come first.
uint64_t bits_of(const Json& argument, const Addresses& addresses) {
  if (argument.contains("tensor")) return addresses.at(argument["tensor"]);
  const Json& value = argument.front();
  if (!argument.contains("float32")) {
    return value.is_string() ? std::stoll(value.get<std::string>()) : value.get<int64_t>();
  }
  const float real = value.is_string() ? std::stof(value.get<std::string>()) : value.get<float>();
  uint64_t bits = 0;
  std::memcpy(&bits, &real, sizeof real);
  return bits;
}

void launch(const Json& step, CUmodule module, const Addresses& addresses) {
  const std::string name = step.at("kernel");
  CUfunction function = nullptr;
  check(cuModuleGetFunction(&function, module, name.c_str()), "finding " + name);
  const int shared = step.value("dynamic_shared_bytes", 0);
  check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared),
        "allowing the shared memory of " + name);
  std::vector<uint64_t> values;
  for (const Json& argument : step.at("args")) values.push_back(bits_of(argument, addresses));
  std::vector<void*> pointers;
  pointers.reserve(values.size());
  for (uint64_t& value : values) pointers.push_back(&value);
  const Json& grid = step.at("grid");
  const Json& block = step.at("block");
  check(cuLaunchKernel(function, grid.at(0), grid.at(1), grid.at(2), block.at(0), block.at(1),
                       block.at(2), shared, nullptr, pointers.data(), nullptr),
        "launching " + name);
  std::cout << name << " grid " << grid << " block " << block << '\n';
}

void save(const Json& tensor, const Addresses& addresses, const fs::path& outputs) {
  const std::string name = tensor.at("name");
  std::string contents(bytes_of(tensor), '\0');
  check(cuMemcpyDtoH(contents.data(), addresses.at(name), contents.size()), "copying " + name);
  std::ofstream file(outputs / (name + ".bin"), std::ios::binary);
  if (!(file << contents).flush()) throw std::runtime_error("cannot write " + name + ".bin");
}

void run(const fs::path& bundle, const fs::path& inputs, const fs::path& outputs) {
  const Json manifest = Json::parse(read_file(bundle / "manifest.json"));
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuInit(0), "starting the driver");
  check(cuDeviceGet(&device, 0), "finding a GPU");
  check(cuDevicePrimaryCtxRetain(&context, device), "opening the GPU");
  check(cuCtxSetCurrent(context), "using the GPU");
  CUmodule module = load_module(bundle);
  Addresses addresses;
  for (const Json& tensor : manifest.at("tensors"))
    addresses[tensor.at("name")] = place(tensor, inputs);
  for (const Json& step : manifest.at("launches")) launch(step, module, addresses);
  check(cuCtxSynchronize(), "running the kernels");
  fs::create_directories(outputs);
  for (const Json& tensor : manifest.at("tensors")) {
    if (tensor.at("role") == "output") save(tensor, addresses, outputs);
  }
  check(cuDevicePrimaryCtxRelease(device), "closing the GPU");
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) {
    std::cerr << "usage: launch_bundle BUNDLE INPUT_FOLDER OUTPUT_FOLDER\n";
    return 2;
  }
  try {
    run(arguments[1], arguments[2], arguments[3]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "launch_bundle: " << error.what() << '\n';
    return 1;
  }
}
