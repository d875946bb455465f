#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "client/cli/arguments.h"
#include "tctune/v1/bundle.pb.h"
#include "tuner/measure/device.h"

// A bundle may hold any CUDA, so it never goes to a service. It is built and run from here.
namespace tctune::cli {

// Whether the command's path names a bundle rather than a program.
bool names_bundle(const Arguments& arguments);

// Also refuses the flags that only a program takes.
v1::Bundle load_bundle(const Arguments& arguments);

struct RunnableBundle {
  std::unique_ptr<measure::Device> device;
  v1::Bundle bundle;  // compiled for the device
};

// Without --target, the device is a GPU of the bundle's architecture, or else stands for the
// manifest's target or one that fits the architecture. Code that does not compile is an InputError.
RunnableBundle make_runnable(v1::Bundle bundle, const Arguments& arguments,
                             const std::stop_token& stop);

// The program that the manifest holds, with --numerics. Nothing if it has none, or, with a warning,
// one whose inputs and outputs are not the manifest's.
std::optional<v1::Problem> problem_behind(const v1::Manifest& manifest, const Arguments& arguments);

// The program's default mapping, compiled here.
v1::Bundle compile_default(const lang::Program& program, const v1::Target& target,
                           const std::stop_token& stop);

}  // namespace tctune::cli
