#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/format.h"
#include "client/cli/interrupt.h"
#include "client/cli/local_bundle.h"
#include "client/cli/reports.h"
#include "client/cli/requests.h"
#include "client/cli/service.h"
#include "client/cli/values.h"
#include "client/cpp/npy.h"
#include "codegen/lang/front_end.h"

namespace tctune::cli {
namespace {

using InputFiles = std::map<std::string, std::string>;

// A bundle's tensors in a program's terms, so that inputs are read and checked in one way.
lang::Signature signature_of(const v1::Manifest& manifest) {
  lang::Signature signature{.name = manifest.name().empty() ? "the bundle" : manifest.name()};
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    if (tensor.role() == "output") signature.outputs.push_back(tensor.name());
    if (tensor.role() != "input") continue;
    lang::Parameter& input = signature.inputs.emplace_back();
    input.name = tensor.name();
    input.type = parse_dtype(tensor.dtype()).value_or(input.type);
    for (const int32_t extent : tensor.shape()) input.dimensions.push_back({.value = extent});
  }
  return signature;
}

// Not every shell expands the tilde in NAME=~/x.npy.
std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

void check_input_names(const lang::Signature& signature, const InputFiles& files) {
  std::vector<std::string> names;
  std::ranges::transform(signature.inputs, std::back_inserter(names), &lang::Parameter::name);
  for (const auto& [name, file] : files) {
    if (std::ranges::find(names, name) != names.end()) continue;
    throw InputError(fmt::format(
        "{} has no input named {}; {}", signature.name, name,
        names.empty() ? "it has none" : fmt::format("its inputs are {}", fmt::join(names, ", "))));
  }
  for (const std::string& name : names) {
    if (!files.contains(name) || files.at(name).empty()) {
      throw InputError(fmt::format("the input {0} is missing; add --input {0}=FILE.npy", name));
    }
  }
}

std::vector<v1::TensorData> read_inputs(const Arguments& arguments,
                                        const lang::Signature& signature) {
  const InputFiles files = parse_assignments("--input", "NAME=FILE.npy", arguments.inputs);
  check_input_names(signature, files);
  std::vector<v1::TensorData> inputs;
  std::vector<lang::Argument> offered;
  std::string origins;
  for (const lang::Parameter& parameter : signature.inputs) {
    const std::string& file = files.at(parameter.name);
    const v1::TensorData& input =
        inputs.emplace_back(client::read_npy(expand_home(file), parameter.name, parameter.type));
    offered.push_back({input.name(), parameter.type, {input.shape().begin(), input.shape().end()}});
    origins += fmt::format("\n  {} is {}, of shape [{}]", input.name(), file,
                           fmt::join(input.shape(), ", "));
  }
  const lang::Sizes stated = parse_sizes(arguments.sizes);
  try {
    lang::infer_sizes(signature, offered, stated);
  } catch (const InputError& error) {
    throw InputError(error.what() + origins);
  }
  return inputs;
}

v1::RunResponse run_program(const Arguments& arguments, const std::string& out) {
  v1::RunRequest request;
  *request.mutable_problem() = problem_of(arguments);
  request.set_target(target_of(arguments));
  request.set_device(device_of(arguments, Cpu::kAllow));
  *request.mutable_options() = options_of(arguments);
  const lang::Signature signature = lang::signature_of(request.problem());
  client::check_npy_folder(out, signature.outputs);
  for (v1::TensorData& input : read_inputs(arguments, signature)) {
    *request.add_inputs() = std::move(input);
  }

  const Service service(arguments);
  v1::RunResponse response = service->run(std::move(request), service.stop());
  print_warnings(response.warnings());
  note(response.device().notice());
  return response;
}

v1::RunResponse run_bundle(const Arguments& arguments, const std::string& out) {
  v1::Bundle bundle = load_bundle(arguments);
  const lang::Signature signature = signature_of(bundle.manifest());
  client::check_npy_folder(out, signature.outputs);
  const std::vector<v1::TensorData> inputs = read_inputs(arguments, signature);

  const std::stop_token stop = catch_interrupts();
  const RunnableBundle runnable = make_runnable(std::move(bundle), arguments, stop);
  v1::RunResponse response;
  *response.mutable_device() = runnable.device->info();
  for (v1::TensorData& output : runnable.device->run(runnable.bundle, inputs, stop)) {
    *response.add_outputs() = std::move(output);
  }
  return response;
}

std::string describe_run(const v1::RunResponse& response, const std::filesystem::path& out) {
  const char* code = "the bundle";
  if (response.origin() == v1::KERNEL_ORIGIN_STORED) code = "the best stored kernel";
  if (response.origin() == v1::KERNEL_ORIGIN_DEFAULT) code = "the default mapping";
  if (response.origin() == v1::KERNEL_ORIGIN_OPTIONS) code = "the given mapping";
  if (response.origin() == v1::KERNEL_ORIGIN_REFERENCE) code = "the reference";
  Table table("<<");
  for (const v1::TensorData& output : response.outputs()) {
    table.add_row({"  " + (out / client::npy_file_name(output.name())).string(),
                   format_tensor_type(output.dtype(), output.shape())});
  }
  return fmt::format("Ran {} on {}\n{}", code, describe_device(response.device()),
                     table.to_string());
}

}  // namespace

ExitStatus run(const Arguments& arguments) {
  const std::string out = arguments.out.value_or("");
  v1::RunResponse response =
      names_bundle(arguments) ? run_bundle(arguments, out) : run_program(arguments, out);
  // The elements go to the files, and the rest of the response to standard output.
  std::vector<v1::TensorData> outputs;
  for (v1::TensorData& output : *response.mutable_outputs()) {
    std::string data = std::exchange(*output.mutable_data(), {});
    outputs.emplace_back(output).set_data(std::move(data));
  }
  client::write_npy_files(outputs, out);
  print_result(arguments, response, describe_run(response, out));
  return ExitStatus::kDone;
}

ExitStatus profile(const Arguments& arguments) {
  v1::Bundle bundle = load_bundle(arguments);
  const std::stop_token stop = catch_interrupts();
  const RunnableBundle runnable = make_runnable(std::move(bundle), arguments, stop);
  const v1::Profile profile = runnable.device->profile(runnable.bundle, stop);
  print_result(arguments, profile, describe_profile(profile));
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
