// Modules and their functions.

#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>

#include "tests/driver/machine.h"

using namespace tctune::stand_in;
namespace emulator = tctune::emulator;

namespace {

constexpr int kSharedWithoutOptIn = 48 * 1024;

// A cubin is machine code and holds no PTX, so even a sound one has nothing that this GPU can run.
[[noreturn]] void refuse_cubin(const char* image, int device_capability) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  require(header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == EM_CUDA,
          CUDA_ERROR_INVALID_IMAGE, "the file is ELF, but not a cubin");
  const int shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  const auto capability = static_cast<int>(header.e_flags >> shift & 0xff);
  const bool fits = capability / 10 == device_capability / 10 && capability <= device_capability;
  throw Refusal(CUDA_ERROR_NO_BINARY_FOR_GPU,
                "the cubin is for sm_" + std::to_string(capability) +
                    (fits ? ", but an emulated GPU runs only PTX" : ", another architecture"));
}

// As ten times the major version plus the minor. CUDA 12.6 brought no new PTX.
int newest_ptx_version() {
  const int minor = driver_version() % 1000 / 10;
  if (driver_version() >= 13000) return 90 + minor;
  return 80 + (minor > 5 ? minor - 1 : minor);
}

std::shared_ptr<const emulator::Module> compile_ptx(const char* ptx, int device_capability) {
  const char* directive = std::strstr(ptx, ".version");
  int major = 0;
  int minor = 0;
  require(directive != nullptr && std::sscanf(directive, ".version %d.%d", &major, &minor) == 2,
          CUDA_ERROR_INVALID_IMAGE, "the image is neither a cubin nor PTX");
  require(10 * major + minor <= newest_ptx_version(), CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
          "the PTX is newer than the driver");
  try {
    auto code = std::make_shared<const emulator::Module>(ptx);
    require(code->compute_capability() <= device_capability, CUDA_ERROR_INVALID_PTX,
            "the PTX targets a newer GPU");
    for (const emulator::KernelInfo& kernel : code->kernels()) {
      require(kernel.static_shared_bytes <= kSharedWithoutOptIn, CUDA_ERROR_INVALID_PTX,
              "a kernel has too much static shared memory");
    }
    return code;
  } catch (const emulator::Fault& fault) {
    throw Refusal(CUDA_ERROR_INVALID_PTX, fault.what());
  }
}

CUmodule load(Context& context, const char* image) {
  const int capability = device_at(context.device).model.compute_capability;
  if (std::strncmp(image, ELFMAG, SELFMAG) == 0) refuse_cubin(image, capability);
  return machine().modules.add({.context = &context, .code = compile_ptx(image, capability)});
}

// Where a caller wants the reason for a refusal.
std::span<char> error_log(unsigned int count, const CUjit_option* options, void** values) {
  char* buffer = nullptr;
  size_t size = 0;
  for (unsigned int index = 0; index < count; ++index) {
    const CUjit_option option = (&given(options))[index];
    void* value = (&given(values))[index];
    require(option < CU_JIT_NUM_OPTIONS, CUDA_ERROR_INVALID_VALUE, "an option is unknown");
    if (option == CU_JIT_ERROR_LOG_BUFFER) buffer = static_cast<char*>(value);
    if (option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = reinterpret_cast<uintptr_t>(value);
  }
  return {buffer, buffer != nullptr ? size : 0};
}

// Registers are allotted by the assembler, which never runs here, so they read as 0.
int function_attribute(const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return static_cast<int>(function.kernel->max_threads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(function.kernel->static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(function.kernel->local_bytes);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.most_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return function.code->compute_capability();
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return device_at(function.context->device).model.compute_capability;
    default:
      require(attribute < CU_FUNC_ATTRIBUTE_MAX, CUDA_ERROR_INVALID_VALUE, "no such attribute");
      return 0;
  }
}

int resident_blocks(const Function& function, int threads, size_t dynamic_shared_bytes) {
  const auto limit = [&](CUdevice_attribute which) {
    return attribute_of(*function.context, which);
  };
  if (threads > static_cast<int>(function.kernel->max_threads) ||
      dynamic_shared_bytes > static_cast<size_t>(function.most_dynamic_shared_bytes)) {
    return 0;
  }
  const int shared = static_cast<int>(dynamic_shared_bytes + function.kernel->static_shared_bytes) +
                     limit(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  return std::min(
      {limit(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
       limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / ((threads + 31) / 32 * 32),
       limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / std::max(shared, 1)});
}

}  // namespace

extern "C" {

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned int option_count,
                            CUjit_option* options, void** values) {
  return context_call([&](Context& context) {
    const std::span<char> log = error_log(option_count, options, values);
    try {
      given(module) = load(context, &given(static_cast<const char*>(image)));
    } catch (const Refusal& refusal) {
      std::snprintf(log.data(), log.size(), "%s", refusal.what());
      throw;
    }
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return context_call([&](Context& context) {
    std::ifstream file(&given(path), std::ios::binary);
    require(file.is_open(), CUDA_ERROR_FILE_NOT_FOUND, "the file does not open");
    std::string image(std::istreambuf_iterator<char>(file), {});
    image.resize(std::max(image.size(), sizeof(Elf64_Ehdr)));
    given(module) = load(context, image.c_str());
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return context_call([&](Context& context) {
    const std::shared_ptr<Module> module = machine().modules.at(handle);
    require(module->context == &context, CUDA_ERROR_INVALID_HANDLE, "it is another context's");
    for (const auto& [name, function] : module->functions) machine().functions.remove(function);
    machine().modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return context_call([&](Context&) {
    Module& module = *machine().modules.at(handle);
    const emulator::KernelInfo* kernel = module.code->find_kernel(&given(name));
    require(kernel != nullptr, CUDA_ERROR_NOT_FOUND, "the module has no such kernel");
    CUfunction& known = module.functions[name];
    if (known == nullptr) {
      const int dynamic = kSharedWithoutOptIn - static_cast<int>(kernel->static_shared_bytes);
      known = machine().functions.add({module.context, module.code, kernel, dynamic});
    }
    given(function) = known;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return context_call([&](Context&) {
    given(value) = function_attribute(*machine().functions.at(function), attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return context_call([&](Context&) {
    Function& function = *machine().functions.at(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      return require(value >= -1 && value <= 100, CUDA_ERROR_INVALID_VALUE, "not a percentage");
    }
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
            "the attribute cannot be set");
    const int most =
        attribute_of(*function.context, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
        static_cast<int>(function.kernel->static_shared_bytes);
    require(value >= 0 && value <= most, CUDA_ERROR_INVALID_VALUE, "too much shared memory");
    function.most_dynamic_shared_bytes = value;
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return context_call([&](Context&) {
    const auto& parameters = machine().functions.at(function)->kernel->parameters;
    require(index < parameters.size(), CUDA_ERROR_INVALID_VALUE, "there is no such parameter");
    given(offset) = parameters[index].offset;
    if (size != nullptr) *size = parameters[index].size;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t dynamic_shared_bytes) {
  return context_call([&](Context&) {
    require(threads > 0, CUDA_ERROR_INVALID_VALUE, "the block is empty");
    given(blocks) =
        resident_blocks(*machine().functions.at(function), threads, dynamic_shared_bytes);
  });
}

}  // extern "C"
