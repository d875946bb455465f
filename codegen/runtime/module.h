#pragma once

#include <vector>

#include "codegen/runtime/driver.h"
#include "codegen/runtime/kernel.h"

namespace tctune::runtime {

// A plan's code in the current context, checked against the plan and ready for every launch in it.
class Module {
 public:
  // Throws as Kernel's constructor does.
  Module(const Driver& driver, const Plan& plan, const Images& images);

  CUcontext context() const { return handle_.context; }
  ImageKind image() const { return image_; }
  CUfunction function(size_t step) const { return functions_.at(step); }

 private:
  // A member, so that the module is unloaded when the constructor throws.
  struct Handle {
    const Driver& driver;
    CUcontext context;
    CUmodule module = nullptr;

    Handle(const Driver& driver, CUcontext context) : driver(driver), context(context) {}
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle();
  };

  Handle handle_;
  ImageKind image_ = ImageKind::kCubin;
  std::vector<CUfunction> functions_;
};

}  // namespace tctune::runtime
