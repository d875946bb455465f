#include "tests/driver/machine.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace tctune::stand_in {

Machine& machine() {
  // Never destroyed, because a program's own static objects may still call the driver.
  static auto* const instance = new Machine;
  return *instance;
}

uintptr_t next_handle() {
  static uintptr_t last = 0x1000;
  return last += 16;
}

std::string setting(const char* name, const std::string& fallback) {
  const char* value = std::getenv((std::string("TCTUNE_STAND_IN_") + name).c_str());
  return value != nullptr && *value != '\0' ? value : fallback;
}

int driver_version() {
  static const int version = std::stoi(setting("VERSION", std::to_string(CUDA_VERSION)));
  return version;
}

CUresult call(const std::function<void()>& body) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const CUresult earlier_fault = machine().sticky_error;
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    if (machine().sticky_error != earlier_fault || setting("VERBOSE", "0") != "0") {
      std::fprintf(stderr, "stand-in driver: error %d: %s\n", refusal.code, refusal.what());
    }
    return refusal.code;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stand-in driver: %s\n", error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

CUresult initialized_call(const std::function<void()>& body) {
  return call([&] {
    require(machine().initialized_in == getpid(), CUDA_ERROR_NOT_INITIALIZED,
            "cuInit has not succeeded in this process");
    body();
  });
}

CUresult context_call(const std::function<void(Context&)>& body) {
  return initialized_call([&] {
    require(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    Context& context = live_context(context_stack().back());
    require(machine().sticky_error == CUDA_SUCCESS, machine().sticky_error, "a kernel has faulted");
    body(context);
  });
}

Device& device_at(CUdevice device) {
  require(device >= 0 && static_cast<size_t>(device) < machine().devices.size(),
          CUDA_ERROR_INVALID_DEVICE, "there is no such device");
  return machine().devices[device];
}

int attribute_of(const Context& context, CUdevice_attribute attribute) {
  return device_at(context.device).model.attributes.at(attribute);
}

std::vector<CUcontext>& context_stack() {
  // Not thread_local, whose objects are destroyed before a program's static ones.
  static auto* const stacks = new std::map<pid_t, std::vector<CUcontext>>;
  return (*stacks)[gettid()];
}

Context& live_context(CUcontext handle) {
  Context& context = *machine().contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
  require(context.alive, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed");
  return context;
}

}  // namespace tctune::stand_in
