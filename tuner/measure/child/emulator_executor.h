#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tuner/emulator/emulator.h"
#include "tuner/measure/executor.h"

namespace tctune::measure {

// A tensor as one launch sees it.
struct TensorView {
  std::span<std::byte> bytes;
  bool writable = false;
};

// The emulator as an Executor, which can also run chosen blocks of one launch.
class EmulatorExecutor final : public Executor {
 public:
  // `expected_instructions` has an entry for each launch of the bundle to come, as in work.h.
  EmulatorExecutor(v1::Target target, std::vector<double> expected_instructions)
      : target_(std::move(target)), expected_instructions_(std::move(expected_instructions)) {}

  void load(const v1::Bundle& bundle) override;
  void run(std::span<const HostTensor> tensors, std::byte poison) override;
  v1::Profile profile(std::optional<double> incumbent_us) override;

  void set_threads(int threads) { threads_ = threads; }
  const v1::Manifest& manifest() const { return manifest_; }

  // Whether the plan is so small that sampling it first would only add to the time.
  bool is_tiny() const;

  // First, inner and edge blocks of a launch: about as many as come to `instructions`.
  std::vector<emulator::WeightedBlock> sample(int launch, double instructions, bool whole_z) const;

  // Runs the whole grid if `blocks` is empty. Throws KernelFault.
  emulator::Statistics run_launch(int launch, std::span<const TensorView> tensors,
                                  std::vector<emulator::WeightedBlock> blocks) const;

  // These take the statistics of every launch.
  v1::Profile estimate(std::span<const emulator::Statistics> launches) const;
  // What run() would take on one core. It follows from counts alone, so that how fully a plan is
  // checked does not depend on the machine's load.
  double predict_seconds(std::span<const emulator::Statistics> launches) const;

 private:
  double writable_bytes() const;

  v1::Target target_;
  std::vector<double> expected_instructions_;
  int threads_ = 1;
  v1::Manifest manifest_;
  std::optional<emulator::Module> module_;
  std::vector<emulator::Statistics> latest_;
};

}  // namespace tctune::measure
