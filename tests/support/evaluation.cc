#include "tests/support/evaluation.h"

#include <map>
#include <mutex>

#include "codegen/lang/front_end.h"

namespace tctune::testing {
namespace {

measure::Device& emulator_for(const std::string& target) {
  static std::mutex mutex;
  static std::map<std::string, std::unique_ptr<measure::Device>> devices;
  const std::lock_guard lock(mutex);
  std::unique_ptr<measure::Device>& device = devices[target];
  if (!device) device = measure::open_device(v1::DEVICE_KIND_EMULATOR, target);
  return *device;
}

}  // namespace

Trial evaluate_mapping(const v1::Problem& problem, const std::string& target,
                       const v1::Options& options, measure::Thoroughness thoroughness) {
  static const std::unique_ptr<compile::Compiler> compiler = compile::make_compiler();
  measure::Device& device = emulator_for(target);
  codegen::Generated generated;
  try {
    generated = codegen::generate(lang::analyze(problem), device.info().target(), options);
  } catch (const InfeasibleError& error) {
    return {.evaluation = {v1::OUTCOME_INFEASIBLE, error.what()}};
  }
  v1::Bundle bundle;
  bundle.set_source(generated.source);
  *bundle.mutable_manifest() = generated.manifest;
  const compile::Compilation compiled = compiler->compile(bundle, problem.numerics(), {});
  if (!compiled.ok()) return {compiled.bundle, {compiled.outcome, compiled.reason}};
  return {compiled.bundle,
          device.evaluate({problem, compiled.bundle, generated.results, thoroughness}, {})};
}

}  // namespace tctune::testing
