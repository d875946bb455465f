#include "server/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "proto/error.h"
#include "server/bundles.h"
#include "server/examine.h"
#include "server/lookup.h"
#include "server/presenter.h"
#include "server/sizing.h"

namespace tctune::server {
namespace {

ScalarType type_of(const v1::TensorData& tensor) { return argument_of(tensor).type; }

// The shape must have passed the front end, which bounds it.
size_t byte_count(const v1::TensorData& tensor) {
  const lang::Argument argument = argument_of(tensor);
  return element_count(argument.shape) * byte_size(argument.type);
}

bool needs_rounding(const lang::Signature& signature, const v1::TensorData& input) {
  return type_of(input) == ScalarType::kFloat32 &&
         std::ranges::any_of(signature.inputs, [&](const lang::Parameter& parameter) {
           return parameter.name == input.name() && parameter.type == ScalarType::kBFloat16;
         });
}

void round_to_bfloat16(v1::TensorData& tensor) {
  std::string& data = *tensor.mutable_data();
  const size_t count = data.size() / sizeof(float);
  for (size_t i = 0; i < count; ++i) {
    float wide = 0;
    std::memcpy(&wide, &data[i * sizeof wide], sizeof wide);
    const uint16_t narrow = to_bfloat16(wide);
    std::memcpy(&data[i * sizeof narrow], &narrow, sizeof narrow);
  }
  data.resize(count * sizeof(uint16_t));
  tensor.set_dtype(std::string(dtype_name(ScalarType::kBFloat16)));
}

// Any byte but 0 is true, and kernels expect 1.
void normalize_bools(v1::TensorData& tensor) {
  for (char& byte : *tensor.mutable_data()) byte = byte == 0 ? 0 : 1;
}

// The request's problem with the sizes that its inputs' shapes give.
v1::Problem sized_problem(const v1::RunRequest& request, const lang::Signature& signature) {
  std::vector<lang::Argument> arguments;
  for (const v1::TensorData& input : request.inputs()) {
    arguments.push_back(argument_of(input));
    if (needs_rounding(signature, input)) arguments.back().type = ScalarType::kBFloat16;
  }
  return with_sizes(request.problem(), signature, arguments);
}

[[noreturn]] void refuse_length(const v1::TensorData& input, size_t given) {
  throw InputError(fmt::format("the input {} has {} bytes of data, but {}[{}] takes {}",
                               input.name(), given, input.dtype(), fmt::join(input.shape(), ", "),
                               byte_count(input)));
}

std::vector<v1::TensorData> take_inputs(v1::RunRequest& request, const lang::Signature& signature) {
  std::vector<v1::TensorData> inputs;
  for (v1::TensorData& input : *request.mutable_inputs()) {
    if (input.data().size() != byte_count(input)) refuse_length(input, input.data().size());
    if (needs_rounding(signature, input)) round_to_bfloat16(input);
    if (type_of(input) == ScalarType::kBool) normalize_bools(input);
    inputs.push_back(std::move(input));
  }
  return inputs;
}

std::optional<FoundResult> find_best(Workshop& workshop, const lang::Program& program,
                                     const v1::Target& target) {
  db::Transaction transaction = workshop.database().read();
  Listing best = find_results(workshop, transaction, program, {.target = target.name()}, 1);
  if (best.results.empty()) return std::nullopt;
  return gather_result(transaction, std::move(best.results.front().stored));
}

// Notes in `response` where the kernel came from.
v1::Bundle choose_kernel(Workshop& workshop, const lang::Program& program, const v1::Target& target,
                         const v1::Options& pins, v1::RunResponse& response,
                         const std::stop_token& stop) {
  const bool pinned = pins.ByteSizeLong() != 0;
  if (std::optional<FoundResult> best =
          pinned ? std::nullopt : find_best(workshop, program, target)) {
    try {
      response.set_origin(v1::KERNEL_ORIGIN_STORED);
      return bundle_of_result(workshop, program, *std::move(best), stop);
    } catch (const NotFoundError& error) {
      response.add_warnings(fmt::format("the default mapping ran, because {}", error.what()));
    }
  }
  response.set_origin(pinned ? v1::KERNEL_ORIGIN_OPTIONS : v1::KERNEL_ORIGIN_DEFAULT);
  return compile_mapping(workshop, program, target, pins, stop).bundle;
}

lang::Program program_of(const v1::RunRequest& request) {
  return lang::analyze(sized_problem(request, lang::signature_of(request.problem())));
}

RunExtras extras_of(const v1::RunRequest& request) {
  return {request.check(), request.intermediates(), request.trace()};
}

}  // namespace

v1::RunResponse run_program(Workshop& workshop, v1::RunRequest request,
                            const std::stop_token& stop) {
  Phases phases;
  std::optional<PhaseTimer> timer(std::in_place, phases, "analyze");
  const lang::Signature signature = lang::signature_of(request.problem());
  const v1::Problem problem = sized_problem(request, signature);
  const Presenter presenter(problem);
  const std::vector<v1::TensorData> inputs = take_inputs(request, signature);

  v1::RunResponse response;
  for (const std::string& warning : presenter.program().warnings) response.add_warnings(warning);
  if (request.device() == v1::DEVICE_KIND_CPU) {
    if (request.options().ByteSizeLong() != 0) {
      throw InputError("options map a program onto a GPU, so the cpu device takes none");
    }
    if (!request.target().empty()) workshop.devices().target(request.target());
    response.mutable_device()->set_kind(v1::DEVICE_KIND_CPU);
    response.set_origin(v1::KERNEL_ORIGIN_REFERENCE);
    timer.reset();
    run_and_examine({.problem = &problem}, inputs, extras_of(request), phases, response, stop);
    return response;
  }
  timer->next("open the device");
  const auto [device, info] = workshop.devices().open(request.device(), request.target());
  const v1::Target& target = info.target();
  timer->next("compile or fetch");
  const v1::Bundle bundle = presenter.bundle(
      choose_kernel(workshop, presenter.program(), target, request.options(), response, stop));
  timer.reset();
  *response.mutable_device() = info;
  *response.mutable_options() = bundle.manifest().options();
  const auto compile = [&](const lang::Program& program) {
    return compile_mapping(workshop, program, target, {}, stop).bundle;
  };
  run_and_examine({&problem, device.get(), &bundle, compile}, inputs, extras_of(request), phases,
                  response, stop);
  return response;
}

int64_t tensor_bytes_of(const v1::RunRequest& request) {
  return tensor_bytes_of_run(program_of(request), extras_of(request));
}

void RunAssembler::add(v1::RunStreamRequest part) {
  if (part.has_header()) {
    add_header(std::move(*part.mutable_header()));
  } else {
    add_chunk(part.chunk());
  }
}

void RunAssembler::add_header(v1::RunRequest header) {
  if (request_) throw InputError("the stream has a second header");
  program_of(header);
  for (int i = 0; i < header.inputs_size(); ++i) positions_[header.inputs(i).name()] = i;
  request_ = std::move(header);
}

void RunAssembler::add_chunk(const v1::TensorChunk& chunk) {
  if (!request_) throw InputError("the stream must start with a header");
  const auto position = positions_.find(chunk.name());
  if (position == positions_.end()) {
    throw InputError(fmt::format("a chunk names '{}', which is not in the header", chunk.name()));
  }
  v1::TensorData& input = *request_->mutable_inputs(position->second);
  const size_t length = input.data().size() + chunk.data().size();
  if (length > byte_count(input)) refuse_length(input, length);
  input.mutable_data()->reserve(byte_count(input));  // growth would copy a large tensor
  input.mutable_data()->append(chunk.data());
}

v1::RunRequest RunAssembler::finish() {
  if (!request_) throw InputError("the stream ended before its header");
  return *std::move(request_);
}

}  // namespace tctune::server
