#include "tuner/measure/child_device.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "codegen/lang/front_end.h"
#include "tuner/measure/arguments.h"
#include "tuner/measure/machine_error.h"
#include "tuner/measure/manifest.h"
#include "tuner/measure/reference_cache.h"
#include "tuner/measure/separate_stages.h"
#include "tuner/measure/work.h"
#include "tuner/process/task.h"

namespace tctune::measure {
namespace {

std::vector<v1::ResultHint> hints_of(const EvaluationRequest& request) {
  std::vector<v1::ResultHint> hints;
  for (size_t launch = 0; launch < request.results.size(); ++launch) {
    for (const codegen::LaunchResult& result : request.results[launch]) {
      v1::ResultHint& hint = hints.emplace_back();
      hint.set_launch(static_cast<int>(launch));
      hint.set_buffer(result.buffer);
      hint.set_tensor(result.tensor);
      hint.set_parts(result.parts);
    }
  }
  return hints;
}

Rounds to_rounds(const v1::RoundsReport& report) {
  Rounds rounds = {.outcome = report.outcome(), .reason = report.reason()};
  if (report.has_culprit()) rounds.culprit = report.culprit();
  for (const v1::RoundsReport::Series& series : report.series()) {
    rounds.series.push_back(
        {series.timing(), {series.samples_us().begin(), series.samples_us().end()}});
  }
  return rounds;
}

// The time is that of the whole plan, and the check of its separate stages is the telling one.
Evaluation combined(Evaluation whole, Evaluation stages) {
  stages.phases.insert(stages.phases.begin(), whole.phases.begin(), whole.phases.end());
  if (!stages.ok()) {
    stages.reason.insert(0, "with each stage on inputs of its own: ");
    return stages;
  }
  stages.check.set_worst_error(std::max(whole.check.worst_error(), stages.check.worst_error()));
  stages.profile = std::move(whole.profile);
  return stages;
}

void require_host_memory(const v1::Manifest& manifest) {
  Layout everything;
  for (const v1::PlanTensor& tensor : manifest.tensors()) everything.append(bytes_of(tensor));
}

class ChildDevice final : public Device {
 public:
  ChildDevice(const v1::DeviceInfo& info, int ordinal, const DeviceOptions& options,
              std::shared_ptr<ReferenceCache> references)
      : options_(options),
        is_gpu_(info.kind() == v1::DEVICE_KIND_CUDA),
        references_(std::move(references)),
        children_(process::child_command(options.child_program, is_gpu_ ? "cuda" : "emulator"),
                  is_gpu_                 ? 1
                  : options.processes > 0 ? options.processes
                                          : process::core_count()) {
    *choice_.mutable_info() = info;
    choice_.set_ordinal(ordinal);
    choice_.set_threads(children_.size());
  }

  v1::DeviceInfo info() const override { return choice_.info(); }

  int concurrency() const override { return children_.size(); }

  Evaluation evaluate(const EvaluationRequest& candidate, std::stop_token stop) override {
    const lang::Program program = lang::analyze(candidate.problem);
    v1::ChildRequest request;
    v1::EvaluateTask& task = *request.mutable_evaluate();
    auto reference = references_->get(candidate.problem, program, stop);
    try {
      *task.mutable_bundle() = prepare(candidate.bundle);
    } catch (const InfeasibleError& error) {
      return {v1::OUTCOME_INFEASIBLE, error.what()};
    } catch (const InputError& error) {
      return {v1::OUTCOME_FAULT, error.what()};
    }
    const std::vector<v1::ResultHint> hints = hints_of(candidate);
    *task.mutable_problem() = candidate.problem;
    task.mutable_results()->Assign(hints.begin(), hints.end());
    task.set_thorough(candidate.thoroughness == Thoroughness::kFull);
    task.set_full_check_seconds(std::chrono::duration<double>(options_.full_check_limit).count());
    if (candidate.incumbent_us) task.set_incumbent_us(*candidate.incumbent_us);

    Evaluation whole = judge(request, program, *reference, stop);
    if (!whole.ok() || (whole.check.warning().empty() && !is_deep(program))) return whole;
    std::optional<SeparatePlan> plan = separate_plan(program, task.bundle().manifest(), hints);
    if (!plan) return whole;
    reference.reset();  // so that the cache can make room
    try {
      reference = references_->get(candidate.problem, plan->program, stop, hints);
    } catch (const InfeasibleError& error) {
      whole.check.set_warning(fmt::format(
          "the check is weak: the stages were not checked one by one, as {}", error.what()));
      return whole;
    }
    request.mutable_separated()->Assign(hints.begin(), hints.end());
    *task.mutable_bundle()->mutable_manifest() = std::move(plan->manifest);
    task.mutable_results()->Assign(plan->results.begin(), plan->results.end());
    return combined(std::move(whole), judge(request, plan->program, *reference, stop));
  }

  std::vector<v1::TensorData> run(const v1::Bundle& bundle,
                                  const std::vector<v1::TensorData>& inputs,
                                  std::stop_token stop) override {
    v1::ChildRequest request;
    *request.mutable_run() = prepare(bundle);
    const SharedArguments arguments(bundle.manifest(), inputs);
    perform_unchecked(request, request.run().manifest(), std::array{arguments.memory().get()},
                      stop);
    return arguments.outputs();
  }

  v1::Profile profile(const v1::Bundle& bundle, std::stop_token stop) override {
    v1::ChildRequest request;
    *request.mutable_profile() = prepare(bundle);
    return perform_unchecked(request, request.profile().manifest(), {}, stop).profile();
  }

  Rounds time_in_rounds(const v1::Problem& problem, const std::vector<v1::Bundle>& bundles,
                        const std::stop_token& stop) override {
    if (!is_gpu_) return Device::time_in_rounds(problem, bundles, stop);
    const auto reference = references_->get(problem, lang::analyze(problem), stop);
    v1::ChildRequest request;
    v1::RoundsTask& task = *request.mutable_time_in_rounds();
    *task.mutable_problem() = problem;
    task.set_reference_id(reference->id);
    // Several times the fewest rounds, which are all that a slow kernel gets.
    constexpr int kMostReplays = 50;
    std::chrono::milliseconds deadline(0);
    for (const v1::Bundle& bundle : bundles) {
      *task.add_bundles() = prepare(bundle);
      deadline += deadline_for(bundle.manifest(), {}) +
                  kMostReplays * std::chrono::milliseconds(
                                     std::llround(bundle.manifest().timing().median_us() / 1000));
    }
    try {
      return to_rounds(
          perform(request, std::array{reference->memory.get()}, deadline, stop).rounds());
    } catch (const process::ChildTimeout& timeout) {
      return {v1::OUTCOME_TIMEOUT, describe(timeout)};
    } catch (const process::ChildCrash& crash) {
      return {v1::OUTCOME_FAULT, describe(crash)};
    }
  }

 private:
  Evaluation judge(v1::ChildRequest& request, const lang::Program& program,
                   const SharedReference& reference, const std::stop_token& stop) {
    v1::EvaluateTask& task = *request.mutable_evaluate();
    task.set_reference_id(reference.id);
    const v1::Manifest& manifest = task.bundle().manifest();
    const std::vector<v1::ResultHint> hints(task.results().begin(), task.results().end());
    const auto deadline = deadline_for(manifest, expected_instructions(program, manifest, hints));
    try {
      const v1::EvaluationReport report =
          perform(request, std::array{reference.memory.get()}, deadline, stop).evaluation();
      return {.outcome = report.outcome(),
              .reason = report.reason(),
              .check = report.check(),
              .profile = report.profile(),
              .phases = {report.phases().begin(), report.phases().end()}};
    } catch (const process::ChildTimeout& timeout) {
      // The emulator stops an endless kernel by itself, so this must not cost a winner its place.
      if (!is_gpu_ && task.thorough()) throw MachineError(describe(timeout));
      return {v1::OUTCOME_TIMEOUT, describe(timeout)};
    } catch (const process::ChildCrash& crash) {
      return {
          .outcome = v1::OUTCOME_FAULT, .reason = describe(crash), .presumed = crash.from_outside};
    }
  }

  // What the child needs of a bundle, once it is known to be valid.
  v1::Bundle prepare(const v1::Bundle& given) const {
    validate_bundle(given, choice_.info().target());
    if (!is_gpu_) require_host_memory(given.manifest());
    v1::Bundle bundle;
    *bundle.mutable_manifest() = given.manifest();
    fill_defaults(*bundle.mutable_manifest());
    bundle.set_ptx(given.ptx());
    if (is_gpu_) bundle.set_cubin(given.cubin());
    return bundle;
  }

  // The rates are far below any machine's, so that a slow candidate is not taken for a stuck one.
  std::chrono::milliseconds deadline_for(const v1::Manifest& manifest,
                                         const std::vector<double>& instructions) const {
    constexpr double kBytesPerSecond = 20e6;
    const double instructions_per_second = is_gpu_ ? 1e8 : 1e6;
    double seconds =
        std::reduce(instructions.begin(), instructions.end()) / instructions_per_second;
    for (const v1::PlanTensor& tensor : manifest.tensors()) {
      seconds += bytes_of(tensor) / kBytesPerSecond;
    }
    const std::chrono::milliseconds allowance(static_cast<int64_t>(1000 * std::min(seconds, 1e7)));
    return allowance + (is_gpu_ ? options_.gpu_deadline : options_.emulator_deadline);
  }

  // A child that somebody else killed says nothing about the kernel, which so gets another.
  v1::ChildResponse perform(v1::ChildRequest& request, std::span<const int> descriptors,
                            std::chrono::milliseconds deadline, const std::stop_token& stop) {
    try {
      return perform_once(request, descriptors, deadline, stop);
    } catch (const process::ChildCrash& crash) {
      if (!crash.from_outside) throw;
    }
    return perform_once(request, descriptors, deadline, stop);
  }

  v1::ChildResponse perform_once(v1::ChildRequest& request, std::span<const int> descriptors,
                                 std::chrono::milliseconds deadline, const std::stop_token& stop) {
    *request.mutable_device() = choice_;
    const process::Pool::Lease child = children_.acquire(stop);
    // A fault ruins a GPU's context for the life of its process.
    try {
      v1::ChildResponse answer = process::perform(*child, request, descriptors, deadline, stop);
      const v1::Outcome outcome =
          answer.has_rounds() ? answer.rounds().outcome() : answer.evaluation().outcome();
      if (is_gpu_ && (outcome == v1::OUTCOME_FAULT || outcome == v1::OUTCOME_TIMEOUT))
        child->kill();
      return answer;
    } catch (...) {
      if (is_gpu_) child->kill();
      throw;
    }
  }

  // For a bundle that comes without a problem, where a failure is an error and not an outcome.
  v1::ChildResponse perform_unchecked(v1::ChildRequest& request, const v1::Manifest& manifest,
                                      std::span<const int> descriptors,
                                      const std::stop_token& stop) {
    try {
      return perform(request, descriptors, deadline_for(manifest, guessed_instructions(manifest)),
                     stop);
    } catch (const process::ChildCrash& crash) {
      throw std::runtime_error(describe(crash));
    }
  }

  std::string describe(const process::ChildCrash& crash) const {
    return fmt::format("the {}'s process {}", is_gpu_ ? "GPU" : "emulator", crash.what());
  }

  const DeviceOptions options_;
  const bool is_gpu_;
  v1::DeviceChoice choice_;
  const std::shared_ptr<ReferenceCache> references_;
  process::Pool children_;
};

}  // namespace

std::unique_ptr<Device> make_child_device(const v1::DeviceInfo& info, int ordinal,
                                          const DeviceOptions& options,
                                          std::shared_ptr<ReferenceCache> references) {
  return std::make_unique<ChildDevice>(info, ordinal, options, std::move(references));
}

}  // namespace tctune::measure
