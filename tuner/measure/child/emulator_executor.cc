#include "tuner/measure/child/emulator_executor.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "proto/error.h"
#include "tuner/emulator/estimate.h"
#include "tuner/measure/manifest.h"
#include "tuner/measure/work.h"
#include "tuner/process/memory.h"

namespace tctune::measure {
namespace {

emulator::Dim3 to_dim3(const google::protobuf::RepeatedField<int32_t>& extents) {
  return {static_cast<uint32_t>(extents[0]), static_cast<uint32_t>(extents[1]),
          static_cast<uint32_t>(extents[2])};
}

[[noreturn]] void translate(const emulator::Fault& fault) {
  switch (fault.kind()) {
    case emulator::FaultKind::kMalformedPtx:
    case emulator::FaultKind::kInvalidLaunch:
      throw InputError(fault.what());
    case emulator::FaultKind::kUnknownInstruction:
      throw KernelFault(fmt::format("the emulator cannot run this code: {}", fault.what()));
    case emulator::FaultKind::kBudgetExceeded:
      throw KernelTimeout(fault.what());
    default:
      throw KernelFault(fault.what());
  }
}

uint64_t bits_of_constant(const v1::Argument& argument) {
  if (argument.has_float32()) return std::bit_cast<uint32_t>(argument.float32());
  return argument.has_int32() ? argument.int32() : argument.int64();
}

// Maps every tensor, and returns the launch's arguments.
std::vector<uint64_t> bind(const v1::Manifest& manifest, const v1::Launch& launch,
                           std::span<const TensorView> tensors, emulator::AddressSpace& memory) {
  std::vector<uint64_t> addresses;
  for (int i = 0; i < manifest.tensors_size(); ++i) {
    const auto access =
        tensors[i].writable ? emulator::Access::kWritable : emulator::Access::kReadOnly;
    const v1::PlanTensor& tensor = manifest.tensors(i);
    addresses.push_back(memory.map(tensor.name(), tensors[i].bytes, access, tensor.alignment()));
  }
  std::vector<uint64_t> values;
  for (const v1::Argument& argument : launch.args()) {
    values.push_back(argument.has_tensor() ? addresses[find_tensor(manifest, argument.tensor())]
                                           : bits_of_constant(argument));
  }
  return values;
}

}  // namespace

void EmulatorExecutor::load(const v1::Bundle& bundle) {
  manifest_ = bundle.manifest();
  try {
    module_.emplace(bundle.ptx());
  } catch (const emulator::Fault& fault) {
    translate(fault);
  }
}

void EmulatorExecutor::run(std::span<const HostTensor> tensors, std::byte poison) {
  std::vector<process::Mapping> scratch;
  std::vector<TensorView> views;
  for (int i = 0; i < manifest_.tensors_size(); ++i) {
    const v1::PlanTensor& tensor = manifest_.tensors(i);
    const std::span<std::byte> bytes =
        is_scratch(tensor) ? scratch.emplace_back(bytes_of(tensor)).bytes() : tensors[i].bytes;
    if (!is_input(tensor)) std::ranges::fill(bytes, poison);
    views.push_back({bytes, !is_input(tensor)});
  }
  latest_.clear();
  for (int i = 0; i < manifest_.launches_size(); ++i) latest_.push_back(run_launch(i, views, {}));
}

v1::Profile EmulatorExecutor::profile(std::optional<double> /*incumbent_us*/) {
  return estimate(latest_);
}

bool EmulatorExecutor::is_tiny() const {
  return std::reduce(expected_instructions_.begin(), expected_instructions_.end()) <= 1e6 &&
         count_blocks(manifest_) <= 2048 && writable_bytes() <= 4e6;
}

std::vector<emulator::WeightedBlock> EmulatorExecutor::sample(int launch, double instructions,
                                                              bool whole_z) const {
  const emulator::Dim3 grid = to_dim3(manifest_.launches(launch).grid());
  const double blocks = instructions * grid.count() / std::max(expected_instructions_[launch], 1.0);
  return emulator::sample_blocks(grid, {static_cast<int>(std::clamp(blocks, 4.0, 32.0)), whole_z});
}

emulator::Statistics EmulatorExecutor::run_launch(
    int launch, std::span<const TensorView> tensors,
    std::vector<emulator::WeightedBlock> blocks) const {
  const v1::Launch& planned = manifest_.launches(launch);
  const emulator::KernelInfo* kernel = module_->find_kernel(planned.kernel());
  if (kernel == nullptr) throw InputError(fmt::format("the PTX has no {}", planned.kernel()));
  emulator::AddressSpace memory;
  const std::vector<uint64_t> arguments = bind(manifest_, planned, tensors, memory);
  try {
    return emulator::run(
        *module_, memory,
        {.kernel = planned.kernel(),
         .grid = to_dim3(planned.grid()),
         .block = to_dim3(planned.block()),
         .dynamic_shared_bytes = static_cast<uint32_t>(planned.dynamic_shared_bytes()),
         .parameters = emulator::pack_parameters(*kernel, arguments)},
        {.blocks = std::move(blocks),
         .threads = threads_,
         .instruction_budget = block_budget(expected_instructions_[launch], planned)});
  } catch (const emulator::Fault& fault) {
    translate(fault);
  }
}

v1::Profile EmulatorExecutor::estimate(std::span<const emulator::Statistics> launches) const {
  v1::Profile profile;
  double microseconds = 0;
  for (const emulator::Statistics& statistics : launches) {
    v1::LaunchProfile& launch = *profile.add_launches();
    launch = emulator::estimate(statistics, resources_of(manifest_, statistics.kernel), target_);
    microseconds += launch.time_us();
  }
  v1::Timing& timing = *profile.mutable_timing();
  timing.set_kind(v1::TIMING_KIND_ESTIMATED);
  timing.set_median_us(microseconds);
  timing.set_low_us(microseconds);
  timing.set_high_us(microseconds);
  timing.set_gpu(target_.model());
  timing.set_multiprocessors(target_.multiprocessors());
  timing.set_method(std::string(emulator::kModelVersion));
  timing.set_cache_policy("cold");
  return profile;
}

double EmulatorExecutor::predict_seconds(std::span<const emulator::Statistics> launches) const {
  // Round figures for one core of a modest machine.
  constexpr double kInstructionsPerSecond = 30e6;
  constexpr double kSectorsPerSecond = 40e6;
  constexpr double kTensorMultiplyAddsPerSecond = 2e9;
  constexpr double kBytesPerSecond = 500e6;  // to poison and to compare
  double seconds = writable_bytes() / kBytesPerSecond;
  for (const emulator::Statistics& launch : launches) {
    seconds += launch.warp_instructions / kInstructionsPerSecond +
               launch.tensor_multiply_adds / kTensorMultiplyAddsPerSecond;
    for (const auto& [name, tensor] : launch.tensors) {
      seconds += tensor.sectors() / kSectorsPerSecond;
    }
  }
  return seconds;
}

double EmulatorExecutor::writable_bytes() const {
  double bytes = 0;
  for (const v1::PlanTensor& tensor : manifest_.tensors()) {
    if (!is_input(tensor)) bytes += bytes_of(tensor);
  }
  return bytes;
}

}  // namespace tctune::measure
