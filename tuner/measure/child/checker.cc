#include "tuner/measure/child/checker.h"

#include <algorithm>
#include <functional>
#include <new>
#include <system_error>

#include "codegen/lang/front_end.h"
#include "proto/error.h"
#include "proto/phases.h"
#include "tuner/measure/child/sampled_check.h"
#include "tuner/measure/machine_error.h"
#include "tuner/measure/manifest.h"
#include "tuner/measure/work.h"

namespace tctune::measure {
namespace {

using reference::Pass;

// A trial that is predicted to take no longer than this in full is not left at a sample.
constexpr double kQuickCheckSeconds = 0.2;

v1::EvaluationReport failed(v1::Outcome outcome, const std::exception& error) {
  v1::EvaluationReport report;
  report.set_outcome(outcome);
  report.set_reason(error.what());
  return report;
}

v1::EvaluationReport passed(const v1::Manifest& manifest, const Expectations& expectations,
                            int64_t blocks_run, double worst_error, v1::Profile profile) {
  v1::EvaluationReport report;
  report.set_outcome(v1::OUTCOME_OK);
  v1::Check& check = *report.mutable_check();
  check.set_blocks_run(blocks_run);
  check.set_blocks_total(count_blocks(manifest));
  check.set_coverage(blocks_run == check.blocks_total() ? v1::COVERAGE_FULL : v1::COVERAGE_SAMPLED);
  check.set_integer_pass(true);
  check.set_worst_error(worst_error);
  check.set_warning(expectations.warning());
  *report.mutable_profile() = std::move(profile);
  return report;
}

v1::EvaluationReport judge(const std::function<v1::EvaluationReport()>& check) {
  try {
    return check();
  } catch (const WrongResult& error) {
    return failed(v1::OUTCOME_WRONG_RESULT, error);
  } catch (const KernelTimeout& error) {
    return failed(v1::OUTCOME_TIMEOUT, error);
  } catch (const InfeasibleError& error) {
    return failed(v1::OUTCOME_INFEASIBLE, error);
  } catch (const InputError& error) {
    return failed(v1::OUTCOME_COMPILE_ERROR, error);
  } catch (const MachineError&) {
    throw;
  } catch (const std::bad_alloc&) {
    return failed(v1::OUTCOME_INFEASIBLE, MachineError("the host ran out of memory"));
  } catch (const std::system_error& error) {
    return failed(v1::OUTCOME_INFEASIBLE, error);  // the host refused it memory or a thread
  } catch (const std::exception& error) {
    return failed(v1::OUTCOME_FAULT, error);
  }
}

// The same, with when it was checked and timed.
v1::EvaluationReport judge_in_phases(
    const std::function<v1::EvaluationReport(PhaseTimer&)>& check) {
  Phases phases;
  v1::EvaluationReport report = judge([&] {
    PhaseTimer timer(phases, "check");
    return check(timer);
  });
  report.mutable_phases()->Assign(phases.begin(), phases.end());
  return report;
}

std::vector<process::Mapping> map_outputs(const v1::Manifest& manifest) {
  std::vector<process::Mapping> outputs;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    outputs.emplace_back(is_output(tensor) ? bytes_of(tensor) : 0);
  }
  return outputs;
}

// Returns the largest error. `outputs` has room for each output of the manifest.
double run_pass(const v1::Manifest& manifest, const Expectations& expectations, Pass pass,
                const std::vector<process::Mapping>& outputs, Executor& executor,
                std::vector<HostTensor>& tensors) {
  tensors.clear();
  for (int i = 0; i < manifest.tensors_size(); ++i) {
    if (!is_input(manifest.tensors(i))) {
      tensors.push_back({outputs[i].bytes()});
      continue;
    }
    const int position = expectations.position_of(manifest.tensors(i));
    const uint64_t identity = expectations.id() << 32 | position << 1 | static_cast<int>(pass);
    tensors.push_back({expectations.values(pass, position), identity});
  }
  executor.run(tensors, poison_for(pass));
  double worst_error = 0;
  for (int i = 0; i < manifest.tensors_size(); ++i) {
    if (!is_output(manifest.tensors(i))) continue;
    const int position = expectations.position_of(manifest.tensors(i));
    worst_error = std::max(worst_error, expectations.check(pass, position, outputs[i].bytes()));
  }
  return worst_error;
}

v1::EvaluationReport check_in_full(const v1::EvaluateTask& task, const Expectations& expectations,
                                   Executor& executor, PhaseTimer& timer) {
  const v1::Manifest& manifest = task.bundle().manifest();
  const std::vector<process::Mapping> outputs = map_outputs(manifest);
  std::vector<HostTensor> tensors;
  const double first = run_pass(manifest, expectations, Pass::kRandom, outputs, executor, tensors);
  // Timed now, since a GPU draws less power and so runs faster on small integers.
  v1::Profile profile;
  if (!expectations.is_separated()) {
    timer.next("time");
    profile = executor.profile(task.has_incumbent_us() ? std::optional(task.incumbent_us())
                                                       : std::nullopt);
    timer.next("check");
  }
  const double second =
      run_pass(manifest, expectations, Pass::kSmallIntegers, outputs, executor, tensors);
  return passed(manifest, expectations, count_blocks(manifest), std::max(first, second),
                std::move(profile));
}

v1::EvaluationReport check_on_emulator(const v1::EvaluateTask& task,
                                       const Expectations& expectations,
                                       const v1::DeviceChoice& device, Patterns& patterns,
                                       PhaseTimer& timer) {
  const v1::Manifest& manifest = task.bundle().manifest();
  const std::vector<v1::ResultHint> hints(task.results().begin(), task.results().end());
  expectations.check_signature(manifest);
  const bool is_sampleable = can_sample(manifest, expectations, hints);
  EmulatorExecutor executor(device.info().target(),
                            expected_instructions(expectations.program(), manifest, hints));
  executor.load(task.bundle());
  const auto in_full = [&](int threads) {
    executor.set_threads(threads);
    return check_in_full(task, expectations, executor, timer);
  };
  if (executor.is_tiny()) return in_full(1);
  if (!is_sampleable) return in_full(device.threads());

  const SampledPass first = check_sample(executor, expectations, hints, Pass::kRandom, patterns);
  const bool is_whole = first.blocks_run == count_blocks(manifest);
  const double core_seconds =
      reference::kPasses.size() * executor.predict_seconds(first.statistics);
  const double share_of_limit = core_seconds / device.threads() / task.full_check_seconds();
  if (!is_whole && share_of_limit <= 1) {
    if (core_seconds <= kQuickCheckSeconds) return in_full(1);
    if (task.thorough()) return in_full(device.threads());
  }

  const SampledPass second =
      check_sample(executor, expectations, hints, Pass::kSmallIntegers, patterns);
  for (const std::optional<Doubt>& doubt : {first.doubt, second.doubt}) {
    if (!doubt) continue;
    if (share_of_limit <= (doubt->grave ? 1 : 0.1)) return in_full(device.threads());
    if (doubt->grave) throw WrongResult(doubt->reason);
  }
  timer.next("time");
  return passed(manifest, expectations, first.blocks_run,
                std::max(first.worst_error, second.worst_error),
                executor.estimate(first.statistics));
}

}  // namespace

v1::EvaluationReport evaluate_in_full(const v1::EvaluateTask& task,
                                      const Expectations& expectations, Executor& executor) {
  return judge_in_phases([&](PhaseTimer& timer) {
    expectations.check_signature(task.bundle().manifest());
    executor.load(task.bundle());
    const lang::Costs costs = lang::costs_of(expectations.program());
    executor.expect({costs.flops, costs.min_bytes});
    return check_in_full(task, expectations, executor, timer);
  });
}

v1::RoundsReport time_in_rounds(const v1::RoundsTask& task, const Expectations& expectations,
                                Executor& executor) {
  v1::RoundsReport report;
  const v1::EvaluationReport verdict = judge([&] {
    const v1::Bundle& first = task.bundles(0);
    executor.load(first);
    const std::vector<process::Mapping> outputs = map_outputs(first.manifest());
    std::vector<HostTensor> tensors;
    report.set_culprit(0);
    run_pass(first.manifest(), expectations, Pass::kRandom, outputs, executor, tensors);
    report.clear_culprit();
    executor.time_in_rounds(task, report);
    v1::EvaluationReport fine;
    fine.set_outcome(v1::OUTCOME_OK);
    return fine;
  });
  report.set_outcome(verdict.outcome());
  report.set_reason(verdict.reason());
  return report;
}

v1::EvaluationReport evaluate_on_emulator(const v1::EvaluateTask& task,
                                          const Expectations& expectations,
                                          const v1::DeviceChoice& device, Patterns& patterns) {
  return judge_in_phases([&](PhaseTimer& timer) {
    return check_on_emulator(task, expectations, device, patterns, timer);
  });
}

}  // namespace tctune::measure
