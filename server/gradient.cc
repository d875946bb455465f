#include "server/gradient.h"

#include "codegen/lang/gradient/gradient.h"

namespace tctune::server {
namespace {

v1::GradientName describe(const lang::GradientName& pair) {
  v1::GradientName described;
  described.set_tensor(pair.tensor);
  described.set_gradient(pair.gradient);
  return described;
}

}  // namespace

v1::DifferentiateResponse differentiate_program(const v1::DifferentiateRequest& request) {
  const lang::Gradient gradient = lang::differentiate(
      request.problem(),
      {.wrt = {request.wrt().begin(), request.wrt().end()}, .save = request.save()});
  v1::DifferentiateResponse response;
  response.set_source(gradient.source);
  response.set_name(gradient.name);
  response.set_forward_name(gradient.forward_name);
  for (const std::string& name : gradient.saved) response.add_saved(name);
  for (const lang::GradientName& pair : gradient.output_gradients) {
    *response.add_output_gradients() = describe(pair);
  }
  for (const lang::GradientName& pair : gradient.input_gradients) {
    *response.add_input_gradients() = describe(pair);
  }
  for (const std::string& warning : gradient.warnings) response.add_warnings(warning);
  return response;
}

}  // namespace tctune::server
