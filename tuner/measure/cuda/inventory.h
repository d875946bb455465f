#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "codegen/runtime/context.h"
#include "tuner/measure/executor.h"

namespace tctune::measure::cuda {

// Raise the number whenever the same kernel would get another time.
inline constexpr std::string_view kTimingMethod = "cuda-graph-events-1";

// The name of the known target that a GPU is, or else a short name that no known target has. A
// slice of a known GPU has fewer SMs, and is not that target.
std::string target_name(const v1::Target& queried);

v1::DeviceInfo describe_gpu(const runtime::Driver& driver, int ordinal);

// The functions of executor.h, on a driver of the caller's choice.
CudaInventory list_devices(const runtime::Driver& driver);
std::unique_ptr<Executor> open_executor(const runtime::Driver& driver, int ordinal);

}  // namespace tctune::measure::cuda
