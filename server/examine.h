#pragma once

#include <functional>
#include <stop_token>
#include <vector>

#include "proto/phases.h"
#include "tctune/v1/service.pb.h"
#include "tuner/measure/device.h"

// A run with its check, intermediates and trace: for the service, and for a bundle that the command
// line runs by itself.
namespace tctune::server {

struct RunSubject {
  // With its sizes. Null for a bundle that was written by hand.
  const v1::Problem* problem = nullptr;
  // The rest is null for the cpu device. The bundle is compiled, and has the user's names.
  measure::Device* device = nullptr;
  const v1::Bundle* bundle = nullptr;
  // The default mapping of a program for the device: compiled, and with canonical names.
  std::function<v1::Bundle(const lang::Program&)> compile;
};

// As in v1::RunRequest.
struct RunExtras {
  bool check = false;
  bool intermediates = false;
  bool trace = false;
};

// Fills in the response's outputs and the extras, and may add warnings. `phases` holds what led up
// to the run. Throws as measure::Device::run does.
void run_and_examine(const RunSubject& subject, const std::vector<v1::TensorData>& inputs,
                     const RunExtras& extras, Phases phases, v1::RunResponse& response,
                     const std::stop_token& stop);

// The most bytes of tensors that a run holds at once.
int64_t tensor_bytes_of_run(const lang::Program& program, const RunExtras& extras);

}  // namespace tctune::server
