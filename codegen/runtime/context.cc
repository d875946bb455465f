#include "codegen/runtime/context.h"

#include <utility>

#include "codegen/runtime/driver.h"
#include "codegen/runtime/error.h"
#include "codegen/runtime/release.h"
#include "codegen/runtime/text.h"

namespace tctune::runtime {

const Driver& system_driver() {
  static const Driver driver = load_driver("libcuda.so.1");
  return driver;
}

Context current_context(const Driver& driver) {
  CUcontext context = nullptr;
  driver.check(driver.context_get_current(&context), "finding the current context");
  if (context == nullptr) {
    throw ArgumentError(
        "this thread has no CUDA context: call cudaSetDevice, or make a PrimaryContext first");
  }
  return context;
}

ContextScope::ContextScope(const Driver& driver, Context context) : driver_(driver) {
  driver.check(driver.context_push(context), "making a context current");
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  driver_.context_pop(&popped);
}

PrimaryContext::PrimaryContext(int ordinal, const Driver& driver) : driver_(driver) {
  int count = 0;
  driver.check(driver.device_get_count(&count), "counting GPUs");
  if (ordinal < 0 || ordinal >= count) {
    throw InputError(text("there is no GPU ", ordinal, ": the driver sees ", count));
  }
  driver.check(driver.device_get(&device_, ordinal), "finding the GPU");
  driver.check(driver.primary_context_retain(&context_, device_), "opening the GPU");
  // Retaining a context does not make it current.
  if (const CUresult result = driver.context_push(context_); result != CUDA_SUCCESS) {
    driver.primary_context_release(device_);
    driver.fail(result, "making the GPU's context current");
  }
}

PrimaryContext::~PrimaryContext() {
  CUcontext current = nullptr;
  driver_.context_get_current(&current);
  if (current == context_) driver_.context_pop(&current);
  driver_.primary_context_release(device_);
}

DeviceMemory::DeviceMemory(size_t bytes, const Driver& driver)
    : driver_(driver), context_(current_context(driver)), size_(bytes) {
  if (bytes == 0) return;
  CUdeviceptr address = 0;
  driver.check(driver.memory_allocate(&address, bytes),
               text("allocating ", bytes, " bytes on the GPU"));
  address_ = address;
}

DeviceMemory::DeviceMemory(DeviceMemory&& other) noexcept
    : driver_(other.driver_),
      context_(other.context_),
      address_(std::exchange(other.address_, 0)),
      size_(std::exchange(other.size_, 0)) {}

DeviceMemory::~DeviceMemory() {
  if (address_ != 0) release_in(driver_, context_, [this] { driver_.memory_free(address_); });
}

}  // namespace tctune::runtime
