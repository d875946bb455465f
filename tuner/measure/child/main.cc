// tctune-child: the process in which tctune runs whatever can crash or hang.

#include <cstdio>
#include <stdexcept>

#include "codegen/lang/front_end.h"
#include "tuner/compile/assembler.h"
#include "tuner/compile/nvrtc.h"
#include "tuner/measure/child/device_tasks.h"
#include "tuner/measure/child/reference_tasks.h"
#include "tuner/measure/exposed.h"
#include "tuner/process/serve.h"
#include "tuner/process/task.h"

namespace tctune::measure {
namespace {

v1::ChildResponse respond(const v1::ChildRequest& request, int memory, DeviceTasks& device) {
  v1::ChildResponse response;
  const std::vector<v1::ResultHint> separated(request.separated().begin(),
                                              request.separated().end());
  switch (request.task_case()) {
    case v1::ChildRequest::kCompile:
      *response.mutable_compiled() = request.compile().source().empty()
                                         ? compile::assemble_ptx(request.compile())
                                         : compile::compile_cuda(request.compile());
      break;
    case v1::ChildRequest::kDescribeNvrtc:
      *response.mutable_nvrtc() = compile::describe_nvrtc();
      break;
    case v1::ChildRequest::kDescribeGpus:
      *response.mutable_gpus() = describe_gpus();
      break;
    case v1::ChildRequest::kBuildReference:
      build_reference(request.build_reference(), separated, memory);
      break;
    case v1::ChildRequest::kRunOnCpu:
      compute_outputs(lang::analyze(request.run_on_cpu()), memory);
      break;
    case v1::ChildRequest::kRunExposedOnCpu:
      compute_outputs(with_temporaries_exposed(lang::analyze(request.run_exposed_on_cpu())),
                      memory);
      break;
    case v1::ChildRequest::kEvaluate:
      *response.mutable_evaluation() =
          device.evaluate(request.device(), request.evaluate(), separated, memory);
      break;
    case v1::ChildRequest::kTimeInRounds:
      *response.mutable_rounds() =
          device.time_in_rounds(request.device(), request.time_in_rounds(), memory);
      break;
    case v1::ChildRequest::kRun:
      device.run(request.device(), request.run(), memory);
      break;
    case v1::ChildRequest::kProfile:
      *response.mutable_profile() = device.profile(request.device(), request.profile());
      break;
    case v1::ChildRequest::TASK_NOT_SET:
      throw std::runtime_error("tctune and tctune-child come from different builds");
  }
  return response;
}

}  // namespace
}  // namespace tctune::measure

int main() {
  namespace process = tctune::process;
  if (!process::has_parent()) {
    std::fputs("tctune-child is started by tctune, and is of no use by itself.\n", stderr);
    return 2;
  }
  tctune::measure::DeviceTasks device;
  process::serve_tasks([&](const auto& request, std::span<const process::Descriptor> descriptors) {
    const int memory = descriptors.empty() ? -1 : descriptors.front().get();
    return tctune::measure::respond(request, memory, device);
  });
}
