#pragma once

#include "codegen/runtime/driver.h"

namespace tctune::runtime {

// For destructors, which may run on any thread and cannot throw. Calls `release` with `context`
// current. If that cannot be, the context or the driver has gone and took the resource with it.
template <typename Release>
void release_in(const Driver& driver, CUcontext context, Release release) noexcept {
  if (driver.context_push(context) != CUDA_SUCCESS) return;
  release();
  driver.context_pop(&context);
}

}  // namespace tctune::runtime
