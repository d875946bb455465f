#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "codegen/generate.h"
#include "proto/phases.h"
#include "tctune/v1/bundle.pb.h"
#include "tctune/v1/target.pb.h"
#include "tuner/compile/compiler.h"

namespace tctune::measure {

// A GPU always runs every block, and so does the emulator on a small problem.
enum class Thoroughness : uint8_t {
  kSampled,  // for a trial: a few blocks of each large launch
  kFull,     // for a winner: every block, unless that would outlast DeviceOptions::full_check_limit
};

struct EvaluationRequest {
  v1::Problem problem;
  // Compiled, with the problem's canonical tensor names in its manifest.
  v1::Bundle bundle;
  // codegen::Generated::results. Without them no launch can be sampled, so every block runs.
  std::vector<std::vector<codegen::LaunchResult>> results;
  Thoroughness thoroughness = Thoroughness::kSampled;
  // The best time so far. A GPU spends fewer samples on a candidate that is clearly slower.
  std::optional<double> incumbent_us;
};

struct Evaluation {
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  std::string reason;   // empty exactly when the outcome is OUTCOME_OK
  v1::Check check;      // only with OUTCOME_OK; its coverage says how much really ran
  v1::Profile profile;  // only with OUTCOME_OK
  // The outcome is a fault because whatever ran the kernel died twice, which the kernel need not
  // have caused. It must not overturn an earlier pass.
  bool presumed = false;
  // When it was checked and timed, by the clock of whatever ran it. Empty if that is not known.
  Phases phases;

  bool ok() const { return outcome == v1::OUTCOME_OK; }
};

// One kernel's times in rounds where several took turns.
struct Series {
  v1::Timing timing;
  std::vector<double> samples_us;  // one for each round
};

struct Rounds {
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  std::string reason;             // empty exactly when the outcome is OUTCOME_OK
  std::optional<size_t> culprit;  // the bundle that made them fail, if that is known
  std::vector<Series> series;     // for each bundle, only with OUTCOME_OK
};

// Somewhere to run kernels. Any thread may call any method, and a stop request ends a call within a
// fraction of a second with CancelledError. Every bundle has been through compile::Compiler.
class Device {
 public:
  virtual ~Device() = default;

  virtual v1::DeviceInfo info() const = 0;

  // How many calls make progress at once: the cores for the emulator, 1 for a GPU.
  virtual int concurrency() const = 0;

  // How many machines share the calls. Where there can be several, both numbers change over time.
  virtual int machines() const { return 1; }

  // Checks a candidate against the problem's reference and, if it is right, times it. Whatever the
  // candidate does is an outcome. It throws only when no candidate could be judged: InputError for
  // a bad problem or one too large for this machine, std::runtime_error if the reference fails.
  virtual Evaluation evaluate(const EvaluationRequest& request, std::stop_token stop) = 0;

  // Runs every launch in full and returns the manifest's outputs, in its order. `inputs` has the
  // manifest's names, in any order. The bundle may be written by hand. Throws InputError when the
  // manifest, the kernels and the inputs disagree, and std::runtime_error, saying what the kernel
  // did, when it faults or never ends.
  virtual std::vector<v1::TensorData> run(const v1::Bundle& bundle,
                                          const std::vector<v1::TensorData>& inputs,
                                          std::stop_token stop) = 0;

  // Times a bundle on random inputs, without checking its values. Throws as run() does.
  virtual v1::Profile profile(const v1::Bundle& bundle, std::stop_token stop) = 0;

  // Times bundles that have passed evaluate(), each once in every round, so that drift in the GPU's
  // speed bears on all alike. It throws as evaluate() does. Only a GPU has noise, and so rounds.
  virtual Rounds time_in_rounds(const v1::Problem& /*problem*/,
                                const std::vector<v1::Bundle>& /*bundles*/,
                                const std::stop_token& /*stop*/) {
    return {v1::OUTCOME_INFEASIBLE, "only a GPU times kernels in rounds"};
  }
};

struct DeviceOptions {
  // Emulator processes; 0 for one per core.
  int processes = 0;
  // The longest that a check in full may be predicted to take on the emulator.
  std::chrono::milliseconds full_check_limit{30'000};
  // How long a GPU may take over one candidate, beyond an allowance for the problem's size.
  std::chrono::milliseconds gpu_deadline{20'000};
  // The same for the emulator. It stops an endless kernel by itself, so only a stuck child meets
  // this.
  std::chrono::milliseconds emulator_deadline{120'000};
  // Empty for the tctune-child beside this program.
  std::filesystem::path child_program;
  // The only GPU that may be taken, by its position in the driver's order.
  std::optional<int> gpu;
};

// `target` is a GPU's name or description, or empty for the GPU's own, or with no GPU for the
// default. DEVICE_KIND_AUTO takes a GPU that matches the target, and otherwise the emulator, saying
// why in info().notice. Throws InputError for an unknown target, for DEVICE_KIND_CPU, and for
// DEVICE_KIND_CUDA with no GPU that matches. It costs at most one short-lived child process.
//
// A device keeps its children and the references of its last few problems, so reuse it.
std::unique_ptr<Device> open_device(v1::DeviceKind kind, const std::string& target,
                                    const DeviceOptions& options = {});

// Computes a problem's outputs with the reference, in a child process. Inputs and outputs have the
// user's names, and the outputs are in the signature's order. Throws InputError for a bad problem
// or inputs that do not fit it, and CancelledError.
std::vector<v1::TensorData> run_on_cpu(const v1::Problem& problem,
                                       const std::vector<v1::TensorData>& inputs,
                                       const std::stop_token& stop,
                                       const DeviceOptions& options = {});

// The same for with_temporaries_exposed() of the problem's program.
std::vector<v1::TensorData> run_exposed_on_cpu(const v1::Problem& problem,
                                               const std::vector<v1::TensorData>& inputs,
                                               const std::stop_token& stop);

// Throws InputError if this machine's memory cannot hold the program's reference, without which no
// device can evaluate a candidate. It allocates no tensor and starts no child.
void require_room_for_reference(const lang::Program& program);

struct Machine {
  std::vector<v1::DeviceInfo> gpus;
  std::string driver_version;  // empty with no driver
  std::string gpu_problem;     // why `gpus` is empty
  compile::NvrtcInfo nvrtc;    // empty with no NVRTC
  std::string nvrtc_problem;   // why it is empty
};

// What this machine has. Something missing is described, never thrown.
Machine describe_machine(const DeviceOptions& options = {});

}  // namespace tctune::measure
