#include <fmt/format.h>

#include <algorithm>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/dump_folder.h"
#include "client/cli/format.h"
#include "client/cli/input_files.h"
#include "client/cli/interrupt.h"
#include "client/cli/local_bundle.h"
#include "client/cli/reports.h"
#include "client/cli/requests.h"
#include "client/cli/service.h"
#include "client/cli/traces.h"
#include "client/cpp/npy.h"
#include "codegen/lang/front_end.h"
#include "server/examine.h"
#include "tuner/debug/listing.h"

namespace tctune::cli {
namespace {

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

std::string describe_run(const v1::RunResponse& response, const std::optional<std::string>& out) {
  const char* code = "the bundle";
  if (response.origin() == v1::KERNEL_ORIGIN_STORED) code = "the best stored kernel";
  if (response.origin() == v1::KERNEL_ORIGIN_DEFAULT) code = "the default mapping";
  if (response.origin() == v1::KERNEL_ORIGIN_OPTIONS) code = "the given mapping";
  if (response.origin() == v1::KERNEL_ORIGIN_REFERENCE) code = "the reference";
  Table table("<<");
  for (const v1::TensorData& output : response.outputs()) {
    const std::string file =
        std::filesystem::path(out.value_or("")) / client::npy_file_name(output.name());
    table.add_row(
        {"  " + (out ? file : output.name()), format_tensor_type(output.dtype(), output.shape())});
  }
  return fmt::format("Ran {} on {}\n{}", code, describe_device(response.device()),
                     table.to_string());
}

std::string describe_check(const v1::RunCheck& check) {
  if (!check.passed()) return "Check failed\n";
  if (!check.notes().empty()) {
    return fmt::format("Check passed, with {}\n", plural(check.notes_size(), "note"));
  }
  return "Check passed: nothing makes a NaN or an infinity, or reads out of range\n";
}

// One `tctune run`. Every path is checked before anything is computed.
class Run {
 public:
  explicit Run(const Arguments& arguments) : arguments_(arguments) {
    if (!arguments.out && !arguments.check && !arguments.dump_tensors && !arguments.trace) {
      throw InputError("--out is required, unless there is --check, --dump-tensors or --trace");
    }
    if (arguments.trace) trace_.emplace(arguments);
  }

  ExitStatus perform() {
    v1::RunResponse response;
    std::string text;
    {
      PhaseTimer timer(phases_, "read the inputs");
      response = names_bundle(arguments_) ? run_bundle(timer) : run_program(timer);
      print_warnings(response.warnings());
      timer.next("write the results");
      text = write_tensors(response);
    }
    if (trace_) text += trace_->write(trace_of_run(phases_, response));
    if (!arguments_.check) {
      print_result(arguments_, response, text);
      return ExitStatus::kDone;
    }
    const v1::RunCheck& check = response.check();
    for (const v1::Finding& finding : check.notes()) note(finding.message());
    note(check.failure().message());
    print_result(arguments_, response, text + describe_check(check));
    return check.passed() ? ExitStatus::kDone : ExitStatus::kFailed;
  }

 private:
  // `written` names what a dump would hold.
  std::vector<v1::TensorData> prepare(const lang::Signature& signature,
                                      const std::vector<std::string>& written) {
    if (arguments_.out) client::check_npy_folder(*arguments_.out, signature.outputs);
    const InputFiles files = find_inputs(arguments_, signature);
    if (arguments_.dump_tensors) dump_.emplace(*arguments_.dump_tensors, written, files);
    return read_inputs(arguments_, signature, files);
  }

  v1::RunResponse run_program(PhaseTimer& timer) {
    v1::RunRequest request;
    *request.mutable_problem() = problem_of(arguments_);
    request.set_target(target_of(arguments_));
    request.set_device(device_of(arguments_, Cpu::kAllow));
    *request.mutable_options() = options_of(arguments_);
    request.set_check(arguments_.check);
    request.set_intermediates(arguments_.dump_tensors.has_value());
    request.set_trace(arguments_.trace.has_value());
    const lang::Signature signature = lang::signature_of(request.problem());
    for (v1::TensorData& input : prepare(signature, debug::version_names(request.problem()))) {
      *request.add_inputs() = std::move(input);
    }

    timer.next("connect");
    const Service service(arguments_);
    timer.next(kRequestPhase);
    v1::RunResponse response = service->run(std::move(request), service.stop());
    note(response.device().notice());
    return response;
  }

  v1::RunResponse run_bundle(PhaseTimer& timer) {
    v1::Bundle bundle = load_bundle(arguments_);
    const server::RunExtras extras = {arguments_.check, arguments_.dump_tensors.has_value(),
                                      arguments_.trace.has_value()};
    std::optional<v1::Problem> problem;
    if (extras.check || extras.intermediates || extras.trace) {
      problem = problem_behind(bundle.manifest(), arguments_);
    }
    std::vector<std::string> written;
    for (const v1::PlanTensor& tensor : bundle.manifest().tensors()) {
      if (tensor.role() != "input") written.push_back(tensor.name());
    }
    const std::vector<v1::TensorData> inputs = prepare(
        signature_of(bundle.manifest()), problem ? debug::version_names(*problem) : written);

    timer.next("compile");
    const std::stop_token stop = catch_interrupts();
    const RunnableBundle runnable = make_runnable(std::move(bundle), arguments_, stop);
    v1::RunResponse response;
    *response.mutable_device() = runnable.device->info();
    timer.next(kRequestPhase);
    const auto compile = [&](const lang::Program& program) {
      return compile_default(program, response.device().target(), stop);
    };
    server::run_and_examine(
        {problem ? &*problem : nullptr, runnable.device.get(), &runnable.bundle, compile}, inputs,
        extras, {}, response, stop);
    return response;
  }

  // The elements go to the files, and only the rest stays in the response.
  std::string write_tensors(v1::RunResponse& response) const {
    std::string text = describe_run(response, arguments_.out);
    if (dump_) text += dump_->write(response);
    for (v1::TensorData& tensor : *response.mutable_intermediates()) tensor.clear_data();
    std::vector<v1::TensorData> outputs;
    for (v1::TensorData& output : *response.mutable_outputs()) {
      std::string data = std::exchange(*output.mutable_data(), {});
      outputs.emplace_back(output).set_data(std::move(data));
    }
    if (arguments_.out) client::write_npy_files(outputs, *arguments_.out);
    return text;
  }

  const Arguments& arguments_;
  std::optional<TraceFile> trace_;
  std::optional<DumpFolder> dump_;
  Phases phases_;
};

}  // namespace

ExitStatus run(const Arguments& arguments) { return Run(arguments).perform(); }

ExitStatus profile(const Arguments& arguments) {
  v1::Bundle bundle = load_bundle(arguments);
  const std::stop_token stop = catch_interrupts();
  const RunnableBundle runnable = make_runnable(std::move(bundle), arguments, stop);
  const v1::Profile profile = runnable.device->profile(runnable.bundle, stop);
  print_result(arguments, profile, describe_profile(profile));
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
