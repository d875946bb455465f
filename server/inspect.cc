#include "server/inspect.h"

#include "codegen/generate.h"
#include "codegen/lang/memory.h"
#include "server/presenter.h"
#include "server/sizing.h"

namespace tctune::server {
namespace {

v1::Signature describe(const lang::Signature& signature) {
  v1::Signature described;
  for (const lang::Parameter& input : signature.inputs) {
    v1::Parameter& parameter = *described.add_inputs();
    parameter.set_name(input.name);
    parameter.set_dtype(std::string(dtype_name(input.type)));
    for (const lang::Dimension& dimension : input.dimensions) {
      parameter.add_dimensions(dimension.name.empty() ? std::to_string(dimension.value)
                                                      : dimension.name);
    }
  }
  for (const std::string& output : signature.outputs) described.add_outputs(output);
  return described;
}

v1::TensorInfo describe(const lang::Tensor& tensor) {
  v1::TensorInfo info;
  info.set_name(tensor.name);
  info.set_dtype(std::string(dtype_name(tensor.type)));
  info.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  return info;
}

}  // namespace

v1::InspectResponse inspect_program(Workshop& workshop, const v1::InspectRequest& request) {
  const lang::Signature signature = lang::signature_of(request.problem());
  v1::InspectResponse response;
  response.set_name(signature.name);
  *response.mutable_signature() = describe(signature);
  if (request.signature_only()) return response;

  std::vector<lang::Argument> arguments;
  for (const v1::TensorInfo& input : request.inputs()) arguments.push_back(argument_of(input));
  const Presenter presenter(
      arguments.empty() ? request.problem() : with_sizes(request.problem(), signature, arguments));
  const lang::Program& program = presenter.program();
  response.set_key(program.key);
  for (const lang::Size& size : program.sizes) (*response.mutable_sizes())[size.name] = size.value;
  for (const lang::Tensor& tensor : program.tensors) {
    if (tensor.role == lang::Role::kInput) *response.add_inputs() = describe(tensor);
    if (tensor.role == lang::Role::kOutput) *response.add_outputs() = describe(tensor);
  }
  response.set_flops(presenter.costs().flops);
  response.set_min_bytes(presenter.costs().min_bytes);
  response.set_peak_bytes(presenter.costs().peak_bytes);
  const lang::Memory memory = lang::memory_of(program);
  response.set_input_bytes(memory.input_bytes);
  response.set_total_bytes(memory.total_bytes);
  for (const std::string& warning : program.warnings) response.add_warnings(warning);

  // A target or options that would be refused elsewhere are refused here too.
  const bool maps = request.dump() || request.options().ByteSizeLong() != 0;
  if (maps || !request.target().empty()) {
    const v1::Target target = workshop.devices().target(request.target());
    std::string dump = maps ? codegen::dump_stages(program, target, request.options()) : "";
    if (request.dump()) response.set_dump(std::move(dump));
  }
  return response;
}

}  // namespace tctune::server
