#include "server/job_request.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "codegen/generate.h"
#include "proto/digest.h"
#include "proto/error.h"
#include "server/presenter.h"
#include "server/relatives.h"
#include "server/require_positive.h"
#include "server/roofline.h"
#include "tuner/measure/target_description.h"
#include "tuner/search/tuning_loop.h"

namespace tctune::server {
namespace {

constexpr int kDefaultKeep = 10;
constexpr double kMostSeconds = 366 * 24 * 3600;

void check_limits(const v1::StartJobRequest& request) {
  if (request.has_trials()) require_positive("trials", request.trials());
  if (request.has_seconds() && !(request.seconds() > 0 && request.seconds() <= kMostSeconds)) {
    throw InputError(fmt::format("the time must be above zero and at most a year, not {} seconds",
                                 request.seconds()));
  }
  if (request.has_keep() && (request.keep() <= 0 || request.keep() > kMostKept)) {
    throw InputError(fmt::format("keep must be from 1 to {}, not {}", kMostKept, request.keep()));
  }
}

v1::StartJobRequest with_defaults(v1::StartJobRequest request) {
  request.clear_request_id();
  request.set_device(checked_kind(request.device()));
  if (!request.has_keep()) request.set_keep(kDefaultKeep);
  if (request.strategy() == v1::STRATEGY_UNSPECIFIED) request.set_strategy(v1::STRATEGY_AUTO);
  return request;
}

v1::StartJobRequest with_device(v1::StartJobRequest request, const v1::DeviceInfo& device) {
  // A description is kept as it is, since its name alone could not resume the job.
  if (!measure::is_description(request.target())) request.set_target(device.target().name());
  request.set_device(device.kind());
  return request;
}

// The problem's key stands in for its text, so that names make no difference.
std::string work_key(v1::StartJobRequest request, const lang::Program& program) {
  request.mutable_problem()->Clear();
  request.mutable_problem()->set_source(program.key);
  return digest_of(std::move(request));
}

std::string default_source_hash(const lang::Program& program, const v1::Target& target) {
  return sha256_hex(codegen::generate(program, target, {}).source);
}

}  // namespace

db::Problem problem_row(const Presenter& presenter) {
  db::Problem row = identity_of(presenter.program());
  row.canonical_source = presenter.program().canonical_source;
  row.name = presenter.program().name;
  row.flops = presenter.costs().flops;
  row.min_bytes = presenter.costs().min_bytes;
  row.arithmetic = arithmetic_of(presenter.program());
  row.as_sent = presenter.problem();
  return row;
}

std::string strategy_name(v1::Strategy strategy) {
  switch (strategy) {
    case v1::STRATEGY_UNSPECIFIED:
    case v1::STRATEGY_AUTO:
      return "auto";
    case v1::STRATEGY_RANDOM:
      return "random";
    case v1::STRATEGY_GENETIC:
      return "genetic";
    default:
      throw InputError(fmt::format("{} is not a strategy", static_cast<int>(strategy)));
  }
}

bool only_refreshes(const v1::StartJobRequest& request) {
  return request.refresh() && !request.has_trials() && !request.has_seconds();
}

AcceptedJob accept_job(Workshop& workshop, const v1::StartJobRequest& request) {
  const Presenter presenter(request.problem());
  const lang::Program& program = presenter.program();
  check_limits(request);
  // A worker judges its own memory.
  if (workshop.devices().fleet() == nullptr) measure::require_room_for_reference(program);
  const JobDevice chosen = workshop.devices().choose_for_job(request.device(), request.target());
  const v1::DeviceInfo& device = chosen.info;
  search::check_request(program, device.target(), request.options(),
                        strategy_name(request.strategy()));

  AcceptedJob job = {.problem = problem_row(presenter),
                     .toolchain = workshop.toolchain(),
                     .default_source_hash = default_source_hash(program, device.target()),
                     .shortage = chosen.shortage};
  // Workers come and go between two equal requests, so each looks for the other in both forms.
  v1::StartJobRequest stored = with_defaults(request);
  v1::StartJobRequest other = with_device(stored, device);
  if (chosen.shortage.empty()) std::swap(stored, other);
  job.work_keys = {work_key(stored, program)};
  if (workshop.devices().fleet() != nullptr) job.work_keys.push_back(work_key(other, program));
  *job.description.mutable_request() = std::move(stored);
  job.description.set_name(program.name);
  job.description.set_key(program.key);
  *job.description.mutable_device() = device;
  for (const std::string& warning : program.warnings) job.description.add_warnings(warning);
  return job;
}

AcceptedJob job_for_stage(AcceptedJob whole, const v1::Problem& stage, const v1::Options& pins) {
  const Presenter presenter(stage);
  whole.problem = problem_row(presenter);
  whole.default_source_hash =
      default_source_hash(presenter.program(), whole.description.device().target());
  *whole.description.mutable_request()->mutable_problem() = stage;
  *whole.description.mutable_request()->mutable_options() = pins;
  return whole;
}

int64_t open_ranking(db::Transaction& transaction, const AcceptedJob& job) {
  return db::open_ranking(transaction, job.problem, job.description.device(), job.toolchain,
                          job.description.request().keep(), job.default_source_hash);
}

std::string digest_of(v1::StartJobRequest request) {
  request.clear_request_id();
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);  // or maps come in any order
    request.SerializeToCodedStream(&stream);
  }
  return sha256_hex(bytes);
}

}  // namespace tctune::server
