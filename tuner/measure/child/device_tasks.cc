#include "tuner/measure/child/device_tasks.h"

#include "codegen/lang/front_end.h"
#include "tuner/measure/child/checker.h"
#include "tuner/measure/child/emulator_executor.h"
#include "tuner/measure/child/random_inputs.h"
#include "tuner/measure/manifest.h"
#include "tuner/measure/separate_stages.h"
#include "tuner/measure/work.h"

namespace tctune::measure {
namespace {

// Zeros, unlike poison, are safe for a kernel that indexes by what its outputs held.
constexpr std::byte kProfileFill{0};

bool is_gpu(const v1::DeviceChoice& device) { return device.info().kind() == v1::DEVICE_KIND_CUDA; }

EmulatorExecutor emulator_for(const v1::DeviceChoice& device, const v1::Bundle& bundle) {
  EmulatorExecutor executor(device.info().target(), guessed_instructions(bundle.manifest()));
  executor.set_threads(device.threads());
  return executor;
}

v1::Profile profile_in_full(Executor& executor, const v1::Manifest& manifest,
                            const std::vector<process::Mapping>& memory) {
  std::vector<HostTensor> tensors(memory.size());
  for (int i = 0; i < manifest.tensors_size(); ++i) {
    if (!is_scratch(manifest.tensors(i))) tensors[i].bytes = memory[i].bytes();
  }
  executor.run(tensors, kProfileFill);
  return executor.profile(std::nullopt);
}

// Samples first, and then runs every block if that is quick, which makes the counters exact.
v1::Profile profile_on_emulator(EmulatorExecutor& executor,
                                const std::vector<process::Mapping>& memory) {
  constexpr double kSampleInstructions = 1e8;
  constexpr double kQuickSeconds = 2;
  const v1::Manifest& manifest = executor.manifest();
  std::vector<TensorView> views(memory.size());
  for (int i = 0; i < manifest.tensors_size(); ++i) {
    views[i] = {memory[i].bytes(), !is_input(manifest.tensors(i))};
  }
  std::vector<emulator::Statistics> launches;
  int64_t blocks_run = 0;
  for (int i = 0; i < manifest.launches_size(); ++i) {
    launches.push_back(
        executor.run_launch(i, views, executor.sample(i, kSampleInstructions, false)));
    blocks_run += launches.back().blocks_run;
  }
  if (blocks_run < count_blocks(manifest) && executor.predict_seconds(launches) <= kQuickSeconds) {
    return profile_in_full(executor, manifest, memory);
  }
  return executor.estimate(launches);
}

}  // namespace

v1::GpuReport describe_gpus() {
  const CudaInventory inventory = list_cuda_devices();
  v1::GpuReport report;
  report.mutable_devices()->Add(inventory.devices.begin(), inventory.devices.end());
  report.set_driver_version(inventory.driver_version);
  report.set_problem(inventory.problem);
  return report;
}

v1::EvaluationReport DeviceTasks::evaluate(const v1::DeviceChoice& device,
                                           const v1::EvaluateTask& task,
                                           std::span<const v1::ResultHint> separated, int memory) {
  const Expectations& expectations = expect(task.problem(), separated, task.reference_id(), memory);
  return is_gpu(device) ? evaluate_in_full(task, expectations, gpu(device))
                        : evaluate_on_emulator(task, expectations, device, patterns_);
}

v1::RoundsReport DeviceTasks::time_in_rounds(const v1::DeviceChoice& device,
                                             const v1::RoundsTask& task, int memory) {
  return measure::time_in_rounds(task, expect(task.problem(), {}, task.reference_id(), memory),
                                 gpu(device));
}

void DeviceTasks::run(const v1::DeviceChoice& device, const v1::Bundle& bundle, int memory) {
  const process::Mapping mapping(memory, process::Access::kWrite);
  const Layout layout = Layout::of_arguments(bundle.manifest());
  std::vector<HostTensor> tensors(bundle.manifest().tensors_size());
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i].bytes = layout[i].within(mapping.bytes());
  EmulatorExecutor emulator = emulator_for(device, bundle);
  Executor& executor = is_gpu(device) ? gpu(device) : emulator;
  executor.load(bundle);
  executor.run(tensors, poison_for(reference::Pass::kRandom));
}

v1::Profile DeviceTasks::profile(const v1::DeviceChoice& device, const v1::Bundle& bundle) {
  if (is_gpu(device)) {
    gpu(device).load(bundle);
    return profile_in_full(gpu(device), bundle.manifest(), make_random_tensors(bundle.manifest()));
  }
  EmulatorExecutor emulator = emulator_for(device, bundle);
  emulator.load(bundle);
  return profile_on_emulator(emulator, make_random_tensors(bundle.manifest()));
}

const Expectations& DeviceTasks::expect(const v1::Problem& problem,
                                        std::span<const v1::ResultHint> separated,
                                        uint64_t reference_id, int memory) {
  std::optional<Expectations>& kept = separated.empty() ? expectations_ : separated_;
  if (kept && kept->id() == reference_id) return *kept;
  separated_.reset();
  return kept.emplace(separate_stages(lang::analyze(problem), separated), !separated.empty(),
                      reference_id, memory);
}

Executor& DeviceTasks::gpu(const v1::DeviceChoice& device) {
  if (!gpu_) gpu_ = open_cuda_executor(device.ordinal());
  return *gpu_;
}

}  // namespace tctune::measure
