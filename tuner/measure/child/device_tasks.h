#pragma once

#include <memory>
#include <optional>
#include <span>

#include "tctune/v1/child.pb.h"
#include "tuner/measure/child/expectations.h"
#include "tuner/measure/child/lazy_buffer.h"
#include "tuner/measure/executor.h"

namespace tctune::measure {

v1::GpuReport describe_gpus();

// The child's side of a Device. `memory` is the descriptor that came with the request.
class DeviceTasks {
 public:
  v1::EvaluationReport evaluate(const v1::DeviceChoice& device, const v1::EvaluateTask& task,
                                std::span<const v1::ResultHint> separated, int memory);
  v1::RoundsReport time_in_rounds(const v1::DeviceChoice& device, const v1::RoundsTask& task,
                                  int memory);
  void run(const v1::DeviceChoice& device, const v1::Bundle& bundle, int memory);
  v1::Profile profile(const v1::DeviceChoice& device, const v1::Bundle& bundle);

 private:
  const Expectations& expect(const v1::Problem& problem, std::span<const v1::ResultHint> separated,
                             uint64_t reference_id, int memory);
  Executor& gpu(const v1::DeviceChoice& device);

  std::unique_ptr<Executor> gpu_;
  // Kept from one candidate to the next, so that their pages stay mapped.
  std::optional<Expectations> expectations_;
  std::optional<Expectations> separated_;  // of the same problem
  Patterns patterns_;
};

}  // namespace tctune::measure
