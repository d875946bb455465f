#include "codegen/runtime/driver.h"

#include <dlfcn.h>

#include "codegen/runtime/error.h"
#include "codegen/runtime/text.h"

namespace tctune::runtime {
namespace {

using Reason = NoDriverError::Reason;

// Only for the few symbols whose name alone fixes their signature.
template <typename Function>
Function exported(void* library, const char* symbol) {
  return reinterpret_cast<Function>(dlsym(library, symbol));
}

std::string path_of(void* symbol) {
  Dl_info info{};
  return dladdr(symbol, &info) != 0 ? info.dli_fname : "the library found";
}

// This comes before any look-up, because the stub answers those with errors too.
void initialize(void* library, const std::string& name) {
  const auto init = exported<PFN_cuInit_v2000>(library, "cuInit");
  if (init == nullptr) throw NoDriverError(Reason::kBroken, text(name, " is not a CUDA driver"));
  const CUresult result = init(0);
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    throw NoDriverError(Reason::kStubLibrary,
                        text(path_of(reinterpret_cast<void*>(init)),
                             " is the CUDA Toolkit's stub, not a driver; take its folder off the "
                             "library path"));
  }
  if (result == CUDA_ERROR_NO_DEVICE) {
    throw NoDriverError(Reason::kNoDevice,
                        "the CUDA driver sees no GPU: there is none, or CUDA_VISIBLE_DEVICES or "
                        "the container hides it");
  }
  const Driver names{
      .get_error_name = exported<PFN_cuGetErrorName_v6000>(library, "cuGetErrorName"),
      .get_error_string = exported<PFN_cuGetErrorString_v6000>(library, "cuGetErrorString")};
  throw NoDriverError(Reason::kBroken,
                      text("the CUDA driver did not start: ", names.describe(result)));
}

class Resolver {
 public:
  explicit Resolver(void* library)
      : look_up_(exported<PFN_cuGetProcAddress_v12000>(library, "cuGetProcAddress_v2")) {}

  // The look-up may succeed and still give no function.
  template <typename Function>
  void optional(Function& function, const char* symbol, int version) const {
    void* address = nullptr;
    CUdriverProcAddressQueryResult status{};
    const bool found =
        look_up_ != nullptr && look_up_(symbol, &address, version,
                                        CU_GET_PROC_ADDRESS_LEGACY_STREAM, &status) == CUDA_SUCCESS;
    function = found ? reinterpret_cast<Function>(address) : nullptr;
  }

  template <typename Function>
  void required(Function& function, const char* symbol, int version) const {
    optional(function, symbol, version);
    if (function != nullptr) return;
    throw NoDriverError(Reason::kTooOld,
                        "the CUDA driver is too old: tctune needs one for CUDA "
                        "12 or later, which is release 525 or later");
  }

 private:
  PFN_cuGetProcAddress_v12000 look_up_;
};

}  // namespace

Driver load_driver(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw NoDriverError(Reason::kNoLibrary, text("no CUDA driver is installed (", dlerror(), ")"));
  }
  initialize(handle, library);
  const Resolver resolver(handle);
  Driver driver;
#define TCTUNE_RESOLVE(member, symbol, version) resolver.required(driver.member, #symbol, version);
  TCTUNE_DRIVER_FUNCTIONS(TCTUNE_RESOLVE)
#undef TCTUNE_RESOLVE
  resolver.optional(driver.function_get_parameter, "cuFuncGetParamInfo", 12040);
  return driver;
}

void Driver::fail(CUresult result, std::string_view action) const {
  throw DriverError(result, text(action, " failed: ", describe(result)));
}

std::string Driver::describe(CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (get_error_name != nullptr) get_error_name(result, &name);
  if (get_error_string != nullptr) get_error_string(result, &meaning);
  const int code = result;
  if (name == nullptr || meaning == nullptr) return text("CUDA error ", code);
  return text(name, " (", code, "): ", meaning);
}

int Driver::attribute(CUdevice device, CUdevice_attribute which) const {
  int value = 0;
  check(device_get_attribute(&value, which, device), "reading a property of the GPU");
  return value;
}

int Driver::attribute(CUfunction function, CUfunction_attribute which) const {
  int value = 0;
  check(function_get_attribute(&value, which, function), "reading a property of a kernel");
  return value;
}

int Driver::compute_capability(CUdevice device) const {
  return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

bool DriverError::sticky() const {
  switch (code_) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case 226:  // CUDA_ERROR_CONTAINED, which early CUDA 12 headers lack
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case 721:  // CUDA_ERROR_TENSOR_MEMORY_LEAK, likewise
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
      return true;
    default:
      return false;
  }
}

}  // namespace tctune::runtime
