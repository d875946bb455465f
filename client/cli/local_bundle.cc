#include "client/cli/local_bundle.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "client/cli/console.h"
#include "client/cli/requests.h"
#include "client/cpp/bundle_folder.h"
#include "codegen/lang/front_end.h"
#include "codegen/target.h"
#include "proto/error.h"
#include "server/presenter.h"
#include "tuner/compile/compiler.h"

namespace tctune::cli {
namespace {

namespace fs = std::filesystem;

bool names_manifest(const fs::path& path) { return path.filename() == "manifest.json"; }

// 90 for "sm_90", "sm_90a" or "compute_90".
int capability_of(const std::string& arch) {
  int capability = 0;
  if (arch.starts_with("sm_") || arch.starts_with("compute_")) {
    std::from_chars(arch.data() + arch.find('_') + 1, arch.data() + arch.size(), capability);
  }
  if (capability <= 0) {
    throw InputError(fmt::format("the manifest's arch is '{}'; it must be such as sm_90", arch));
  }
  return capability;
}

// The manifest's own, or else the oldest that can run its architecture's code.
std::string fitting_target(const v1::Manifest& manifest) {
  const int capability = capability_of(manifest.arch());
  const v1::Target* oldest = nullptr;
  for (const v1::Target& target : codegen::known_targets()) {
    if (target.compute_capability() < capability) continue;
    if (target.name() == manifest.target()) return target.name();
    if (oldest == nullptr || target.compute_capability() < oldest->compute_capability()) {
      oldest = &target;
    }
  }
  if (oldest == nullptr) {
    throw InputError(
        fmt::format("no known target runs {}; choose one with --target, and kernel.cu "
                    "is compiled for that",
                    manifest.arch()));
  }
  return oldest->name();
}

std::unique_ptr<measure::Device> open_device_for(const v1::Manifest& manifest,
                                                 const Arguments& arguments) {
  const v1::DeviceKind kind = device_of(arguments);
  if (arguments.target) return measure::open_device(kind, target_of(arguments));
  if (kind == v1::DEVICE_KIND_EMULATOR) return measure::open_device(kind, fitting_target(manifest));
  auto device = measure::open_device(kind, "");
  const v1::DeviceInfo found = device->info();
  const bool fits = found.kind() == v1::DEVICE_KIND_CUDA &&
                    found.target().compute_capability() == capability_of(manifest.arch());
  if (fits || kind == v1::DEVICE_KIND_CUDA) return device;
  const std::string target = fitting_target(manifest);
  if (found.target().name() == target) return device;
  return measure::open_device(kind, target);
}

bool has_signature_of(const v1::Manifest& manifest, const lang::Program& program) {
  const auto is_listed = [](const v1::PlanTensor& tensor) { return tensor.role() != "scratch"; };
  auto unmatched = std::ranges::count_if(manifest.tensors(), is_listed);
  for (const lang::Tensor& tensor : program.tensors) {
    if (tensor.role == lang::Role::kTemporary) continue;
    const auto listed = std::ranges::find(manifest.tensors(), tensor.name, &v1::PlanTensor::name);
    if (listed == manifest.tensors().end() || listed->dtype() != dtype_name(tensor.type) ||
        listed->role() != (tensor.role == lang::Role::kInput ? "input" : "output") ||
        !std::ranges::equal(listed->shape(), tensor.shape)) {
      return false;
    }
    --unmatched;
  }
  return unmatched == 0;
}

}  // namespace

bool names_bundle(const Arguments& arguments) {
  std::error_code ignored;
  return fs::is_directory(arguments.path, ignored) || names_manifest(arguments.path);
}

v1::Bundle load_bundle(const Arguments& arguments) {
  const fs::path path = arguments.path;
  v1::Bundle bundle = client::read_bundle(!names_manifest(path)    ? path
                                          : path.has_parent_path() ? path.parent_path()
                                                                   : ".");
  if (arguments.server) throw InputError("a bundle runs locally only; leave out --server");
  if (!arguments.sizes.empty() || !arguments.constants.empty() || arguments.definition ||
      arguments.options) {
    throw InputError(
        "a bundle is already compiled, so it takes no --size, --const, --def or --options");
  }
  return bundle;
}

RunnableBundle make_runnable(v1::Bundle bundle, const Arguments& arguments,
                             const std::stop_token& stop) {
  v1::Manifest& manifest = *bundle.mutable_manifest();
  const int capability = capability_of(manifest.arch());
  const v1::Numerics numerics =
      arguments.numerics ? numerics_of(arguments) : manifest.problem().numerics();
  std::unique_ptr<measure::Device> device = open_device_for(manifest, arguments);
  const v1::DeviceInfo info = device->info();
  note(info.notice());

  if (info.target().compute_capability() < capability && bundle.source().empty()) {
    throw InputError(fmt::format("the bundle has only PTX for {}, which {} ({}) cannot run",
                                 manifest.arch(), info.target().name(),
                                 codegen::architecture_of(info.target())));
  }
  if (info.target().compute_capability() != capability || !manifest.arch().starts_with("sm_")) {
    manifest.set_arch(codegen::architecture_of(info.target()));
  }
  // The user may have edited the code, so nothing that was made from it is trusted.
  bundle.clear_cubin();
  manifest.clear_resources();
  compile::Compilation compilation =
      compile::make_compiler({.processes = 1})->compile(std::move(bundle), numerics, stop);
  if (!compilation.ok()) {
    const std::string message =
        fmt::format("cannot compile {}: {}", arguments.path, compilation.reason);
    if (compilation.outcome == v1::OUTCOME_COMPILE_ERROR) throw InputError(message);
    throw std::runtime_error(message);
  }
  warn(compilation.reason);
  return {std::move(device), std::move(compilation.bundle)};
}

std::optional<v1::Problem> problem_behind(const v1::Manifest& manifest,
                                          const Arguments& arguments) {
  if (manifest.problem().source().empty()) return std::nullopt;
  v1::Problem problem = manifest.problem();
  if (arguments.numerics) problem.set_numerics(numerics_of(arguments));
  std::string obstacle = "its inputs and outputs are not the bundle's";
  try {
    if (has_signature_of(manifest, lang::analyze(problem))) return problem;
  } catch (const InputError& error) {
    obstacle = error.what();
  }
  warn("going by launches, and not by the manifest's program: " + obstacle);
  return std::nullopt;
}

v1::Bundle compile_default(const lang::Program& program, const v1::Target& target,
                           const std::stop_token& stop) {
  codegen::Generated generated = codegen::generate(program, target, {});
  v1::Bundle bundle;
  bundle.set_source(std::move(generated.source));
  *bundle.mutable_manifest() = std::move(generated.manifest);
  compile::Compilation compilation =
      compile::make_compiler({.processes = 1})
          ->compile(std::move(bundle), server::numerics_of(program), stop);
  if (!compilation.ok()) {
    throw std::runtime_error("the generated kernel did not compile: " + compilation.reason);
  }
  return std::move(compilation.bundle);
}

}  // namespace tctune::cli
