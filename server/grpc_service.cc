#include "server/grpc_service.h"

#include <fmt/format.h>

#include "codegen/lang/front_end.h"
#include "proto/error.h"
#include "server/access/methods.h"
#include "server/access/token_file.h"
#include "server/job_plan.h"
#include "server/listings.h"
#include "server/locks.h"
#include "server/run.h"
#include "server/seeds.h"
#include "server/service.h"
#include "server/sharing.h"
#include "server/top_cache.h"

namespace tctune::server {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;
constexpr size_t kLargestUnaryAnswer = size_t{1} << 30;

void require_tensors_fit(const Call& call, int64_t bytes) {
  require_bytes_within("the problem's tensors take", bytes, call.gate().limits().tensor_bytes,
                       "tensor_bytes");
}

// For a call that would allocate them. One that only looks a problem up takes any size.
void require_tensors_fit(const Call& call, const v1::Problem& problem) {
  if (call.gate().limits().tensor_bytes == 0) return;
  require_tensors_fit(call, lang::costs_of(lang::analyze(problem)).peak_bytes);
}

// It goes by the shapes, so it can come before the data does.
Permit hold_tensors(const Call& call, const v1::RunRequest& request) {
  const Limits& limits = call.gate().limits();
  if (limits.tensor_bytes == 0 && limits.run_bytes == 0) return {};
  const int64_t bytes = tensor_bytes_of(request);
  require_tensors_fit(call, bytes);
  return call.gate().hold_run_bytes(bytes);
}

void run_whole(Service& service, Call& call) {
  v1::RunRequest request;
  try {
    request = call.request<v1::RunRequest>();
  } catch (const LimitError& error) {
    throw LimitError(fmt::format("{}; RunStream takes larger tensors", error.what()));
  }
  const Permit tensors = hold_tensors(call, request);
  const v1::RunResponse response = service.run(std::move(request), call.stop());
  if (const size_t bytes = response.ByteSizeLong(); bytes > kLargestUnaryAnswer) {
    throw InputError(fmt::format("{} bytes are too many for one message: use RunStream", bytes));
  }
  call.answer(response);
}

v1::RunRequest receive_in_parts(Call& call, Permit& tensors) {
  RunAssembler assembler;
  bool first = true;
  for (v1::RunStreamRequest part; call.read(part); first = false) {
    if (first && part.has_header()) tensors = hold_tensors(call, part.header());
    assembler.add(std::exchange(part, {}));
  }
  return assembler.finish();
}

void send_in_parts(Call& call, v1::RunResponse response) {
  std::vector<std::pair<std::string, std::string>> contents;
  for (auto* tensors : {response.mutable_outputs(), response.mutable_intermediates()}) {
    for (v1::TensorData& tensor : *tensors) {
      contents.emplace_back(tensor.name(), std::exchange(*tensor.mutable_data(), {}));
    }
  }
  v1::RunStreamResponse part;
  *part.mutable_header() = std::move(response);
  call.write(part);
  for (const auto& [name, data] : contents) {
    part.mutable_chunk()->set_name(name);
    for (size_t start = 0; start < data.size(); start += kChunkBytes) {
      part.mutable_chunk()->mutable_data()->assign(data, start, kChunkBytes);
      call.write(part);
    }
  }
}

// A stored kernel is cheap and open to every role. A stand-in for a missing one is compiled, and
// one that is transferred is also checked on a device.
v1::FetchKernelResponse fetch(Service& service, Call& call, v1::FetchKernelRequest request) {
  const bool nearest = request.nearest();
  const bool or_default = request.or_default();
  if ((!nearest && !or_default) || request.which_case() != v1::FetchKernelRequest::WHICH_NOT_SET) {
    return service.fetch_kernel(request, call.stop());
  }
  try {
    request.set_nearest(false);
    request.set_or_default(false);
    return service.fetch_kernel(request, call.stop());
  } catch (const NotFoundError&) {
    request.set_or_default(or_default);
  }

  std::string obstacle;
  try {
    if (nearest) {
      require_role(call.caller(), Role::kTune, "checking the nearest result on a device");
      require_tensors_fit(call, request.problem());
      request.set_nearest(true);
    }
  } catch (const std::runtime_error& error) {
    if (!or_default) throw;
    obstacle = error.what();
  }
  const Permit heavy = call.gate().begin_heavy_call(call.caller());
  v1::FetchKernelResponse response = service.fetch_kernel(request, call.stop());
  if (!obstacle.empty()) response.add_warnings("warning: no options were transferred: " + obstacle);
  return response;
}

v1::ImportResponse receive_archive(Workshop& workshop, Callers callers, Call& call) {
  int64_t bytes = 0;
  const auto receive = [&](v1::ImportRequest& part) {
    if (!call.read(part)) return false;
    bytes += std::ssize(part.data());
    require_bytes_within("the archive has at least", bytes, call.gate().limits().import_bytes,
                         "import_bytes");
    return true;
  };
  return import_archive(workshop, callers, receive, call.stop());
}

void add_job_methods(Methods& methods, Service& service) {
  methods.unary<v1::StartJobRequest>("tctune.v1.Tuner/StartJob",
                                     [&](Call& call, const auto& request) {
                                       require_tensors_fit(call, request.problem());
                                       return service.start_job(request, call.caller());
                                     });
  methods.stream("tctune.v1.Tuner/WatchJob", [&](Call& call) {
    service.watch_job(
        call.request<v1::WatchJobRequest>(),
        [&](const v1::WatchJobResponse& step) { call.write(step); }, call.stop(), call.caller());
  });
  methods.unary<v1::GetJobRequest>("tctune.v1.Tuner/GetJob", [&](Call& call, const auto& request) {
    return service.get_job(request, call.caller());
  });
  methods.unary<v1::ListJobsRequest>(
      "tctune.v1.Tuner/ListJobs",
      [&](Call& call, const auto& request) { return service.list_jobs(request, call.caller()); });
  methods.unary<v1::ListTrialsRequest>(
      "tctune.v1.Tuner/ListTrials",
      [&](Call& call, const auto& request) { return service.list_trials(request, call.caller()); });
  methods.unary<v1::CancelJobRequest>(
      "tctune.v1.Tuner/CancelJob",
      [&](Call& call, const auto& request) { return service.cancel_job(request, call.caller()); });
}

}  // namespace

void add_tuner_methods(Methods& methods, Service& service) {
  methods.unary<v1::InspectRequest>(
      "tctune.v1.Tuner/Inspect", [&](Call& call, const auto& request) {
        const bool generates = request.dump() || request.options().ByteSizeLong() != 0;
        const Permit heavy = generates ? call.gate().begin_heavy_call(call.caller()) : Permit();
        return service.inspect(request);
      });
  methods.unary<v1::DifferentiateRequest>(
      "tctune.v1.Tuner/Differentiate",
      [&](Call&, const auto& request) { return service.differentiate(request); });
  methods.unary<v1::CompileRequest>(
      "tctune.v1.Tuner/Compile",
      [&](Call& call, const auto& request) { return service.compile(request, call.stop()); });
  methods.stream("tctune.v1.Tuner/Run", [&](Call& call) { run_whole(service, call); });
  methods.stream("tctune.v1.Tuner/RunStream", [&](Call& call) {
    Permit tensors;
    // On a line of its own, so that the inputs are freed before the outputs are sent.
    v1::RunResponse response = service.run(receive_in_parts(call, tensors), call.stop());
    send_in_parts(call, std::move(response));
  });
  add_job_methods(methods, service);
  methods.unary<v1::FetchKernelRequest>("tctune.v1.Tuner/FetchKernel",
                                        [&](Call& call, v1::FetchKernelRequest request) {
                                          return fetch(service, call, std::move(request));
                                        });
  methods.stream("tctune.v1.Tuner/TopK",
                 [cache = std::make_shared<TopCache>(service.workshop())](Call& call) {
                   call.answer(*cache->answer(call.request<v1::TopKRequest>()));
                 });
  methods.unary<v1::DescribeServerRequest>(
      "tctune.v1.Tuner/DescribeServer", [&](Call& call, const auto&) {
        v1::DescribeServerResponse response = service.describe_server();
        response.set_user(call.caller().user);
        response.set_role(std::string(role_name(call.caller().role)));
        return response;
      });
}

void add_library_methods(Methods& methods, Service& service, Callers callers) {
  Workshop& workshop = service.workshop();
  methods.unary<v1::ListProblemsRequest>(
      "tctune.v1.Library/ListProblems",
      [&](Call&, const auto& request) { return list_problems(workshop, request); });
  methods.unary<v1::ListProblemTrialsRequest>(
      "tctune.v1.Library/ListProblemTrials",
      [&](Call&, const auto& request) { return list_problem_trials(workshop, request); });
  methods.unary<v1::StartJobRequest>("tctune.v1.Library/PlanJob", [&](Call&, const auto& request) {
    return plan_job(workshop, request);
  });
  methods.unary<v1::LockKernelRequest>(
      "tctune.v1.Library/LockKernel",
      [&](Call& call, const auto& request) { return lock_kernel(workshop, request, call.stop()); });
  methods.unary<v1::FetchLockedRequest>("tctune.v1.Library/FetchLocked",
                                        [&](Call& call, const auto& request) {
                                          return fetch_locked(workshop, request, call.stop());
                                        });
  methods.stream("tctune.v1.Library/Export", [&](Call& call) {
    export_archive(
        workshop, call.request<v1::ExportRequest>(),
        [&](const v1::ExportResponse& part) { call.write(part); }, call.stop());
  });
  methods.stream("tctune.v1.Library/Import", [&workshop, callers](Call& call) {
    call.answer(receive_archive(workshop, callers, call));
  });
  methods.unary<v1::AddSeedsRequest>("tctune.v1.Library/AddSeeds", [&](Call&, const auto& request) {
    return add_seeds(workshop, request);
  });
}

}  // namespace tctune::server
