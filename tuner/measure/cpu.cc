#include "codegen/lang/front_end.h"
#include "tuner/measure/arguments.h"
#include "tuner/measure/device.h"
#include "tuner/measure/exposed.h"
#include "tuner/measure/reference_cache.h"
#include "tuner/process/task.h"

namespace tctune::measure {
namespace {

// Its inputs and outputs lie where Layout::of_arguments(program) puts them.
v1::Manifest signature_of(const lang::Program& program) {
  v1::Manifest manifest;
  for (const lang::Tensor& tensor : program.tensors) {
    if (tensor.role == lang::Role::kTemporary) continue;
    v1::PlanTensor& entry = *manifest.add_tensors();
    entry.set_name(tensor.name);
    entry.set_role(tensor.role == lang::Role::kInput ? "input" : "output");
    entry.set_dtype(std::string(dtype_name(tensor.type)));
    entry.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  }
  return manifest;
}

std::vector<v1::TensorData> compute(const lang::Program& program, v1::ChildRequest& request,
                                    const std::vector<v1::TensorData>& inputs,
                                    const std::stop_token& stop, const DeviceOptions& options) {
  const v1::Manifest signature = signature_of(program);
  const SharedArguments arguments(signature, inputs);
  process::Child child(process::child_command(options.child_program, "halide"));
  perform_on_cpu(child, request, program, arguments.memory(), stop);
  return arguments.outputs();
}

}  // namespace

std::vector<v1::TensorData> run_on_cpu(const v1::Problem& problem,
                                       const std::vector<v1::TensorData>& inputs,
                                       const std::stop_token& stop, const DeviceOptions& options) {
  v1::ChildRequest request;
  *request.mutable_run_on_cpu() = problem;
  return compute(lang::analyze(problem), request, inputs, stop, options);
}

std::vector<v1::TensorData> run_exposed_on_cpu(const v1::Problem& problem,
                                               const std::vector<v1::TensorData>& inputs,
                                               const std::stop_token& stop) {
  v1::ChildRequest request;
  *request.mutable_run_exposed_on_cpu() = problem;
  return compute(with_temporaries_exposed(lang::analyze(problem)), request, inputs, stop, {});
}

}  // namespace tctune::measure
