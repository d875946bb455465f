#include "server/service.h"

#include <algorithm>

#include "codegen/target.h"
#include "server/bundles.h"
#include "server/fetch.h"
#include "server/fleet/remote.h"
#include "server/gradient.h"
#include "server/inspect.h"
#include "server/job_views.h"
#include "server/lookup.h"
#include "server/presenter.h"
#include "server/run.h"

namespace tctune::server {
namespace {

// Requests go to the workers, so clients must choose their targets by those.
void describe_fleet(Devices& devices, v1::DescribeServerResponse& response) {
  response.set_default_target(devices.target("").name());
  const std::shared_ptr<const fleet::Census> census = fleet::take_census(*devices.fleet());
  if (const fleet::Pool* pool = census->find(v1::DEVICE_KIND_CUDA, response.default_target())) {
    *response.mutable_gpu() = pool->device;
    response.clear_gpu_error();
  }
  for (const fleet::Pool& pool : census->pools) {
    const v1::Target& target = pool.device.target();
    if (pool.device.kind() == v1::DEVICE_KIND_CUDA &&
        std::ranges::count(response.targets(), target.name(), &v1::Target::name) == 0) {
      *response.add_targets() = target;
    }
  }
}

}  // namespace

Service::Service(const ServiceOptions& options)
    : workshop_(options.database, options.compiler, options.open_device,
                options.compile_cache_bytes, options.fleet),
      jobs_(std::make_unique<JobQueue>(workshop_, options.jobs, options.limits)) {}

Service::~Service() = default;

v1::InspectResponse Service::inspect(const v1::InspectRequest& request) {
  return inspect_program(workshop_, request);
}

v1::DifferentiateResponse Service::differentiate(const v1::DifferentiateRequest& request) {
  return differentiate_program(request);
}

v1::CompileResponse Service::compile(const v1::CompileRequest& request,
                                     const std::stop_token& stop) {
  const Presenter presenter(request.problem());
  const v1::Target target = workshop_.devices().target(request.target());
  CompiledBundle compiled =
      compile_mapping(workshop_, presenter.program(), target, request.options(), stop);
  v1::CompileResponse response;
  *response.mutable_bundle() = presenter.bundle(std::move(compiled.bundle));
  response.set_cached(compiled.cached);
  for (const std::string& warning : presenter.program().warnings) response.add_warnings(warning);
  return response;
}

v1::RunResponse Service::run(v1::RunRequest request, const std::stop_token& stop) {
  return run_program(workshop_, std::move(request), stop);
}

v1::Job Service::start_job(const v1::StartJobRequest& request, const Caller& caller) {
  const db::JobRequest stored = jobs_->submit(request, caller);
  JobViews views(workshop_, *jobs_, caller);
  v1::Job job = views.get(stored.job, stored.request_id);
  if (job.state() != v1::JOB_STATE_ABANDONED) return job;
  jobs_->resume_abandoned();
  return views.get(stored.job, stored.request_id);
}

void Service::watch_job(const v1::WatchJobRequest& request,
                        const std::function<void(const v1::WatchJobResponse&)>& send,
                        const std::stop_token& stop, const Caller& caller) {
  JobViews(workshop_, *jobs_, caller).watch(request, send, stop);
}

v1::Job Service::get_job(const v1::GetJobRequest& request, const Caller& caller) {
  return JobViews(workshop_, *jobs_, caller).get(job_id(request.job()), request.request_id());
}

v1::ListJobsResponse Service::list_jobs(const v1::ListJobsRequest& request, const Caller& caller) {
  return JobViews(workshop_, *jobs_, caller).list(request);
}

v1::ListTrialsResponse Service::list_trials(const v1::ListTrialsRequest& request,
                                            const Caller& caller) {
  return JobViews(workshop_, *jobs_, caller).list_trials(request);
}

v1::Job Service::cancel_job(const v1::CancelJobRequest& request, const Caller& caller) {
  const int64_t id = job_id(request.job());
  JobViews views(workshop_, *jobs_, caller);
  if (v1::Job job = views.get(id, request.request_id()); job.has_end_time()) return job;
  jobs_->cancel(id, caller, request.request_id());
  return views.get(id, request.request_id());
}

v1::FetchKernelResponse Service::fetch_kernel(const v1::FetchKernelRequest& request,
                                              const std::stop_token& stop) {
  return server::fetch_kernel(workshop_, request, stop);
}

v1::TopKResponse Service::top_k(const v1::TopKRequest& request) {
  return server::top_k(workshop_, request);
}

v1::DescribeServerResponse Service::describe_server() {
  const measure::Machine machine = measure::describe_machine();
  v1::DescribeServerResponse response;
  *response.mutable_versions() = built_versions();
  response.mutable_versions()->set_nvrtc(machine.nvrtc.version);
  response.set_nvrtc_error(lang::decode_source(machine.nvrtc_problem));
  response.set_gpu_error(lang::decode_source(machine.gpu_problem));
  if (!machine.gpus.empty()) *response.mutable_gpu() = machine.gpus.front();
  response.set_default_target(response.has_gpu() ? response.gpu().target().name()
                                                 : std::string(codegen::kDefaultTarget));
  for (const v1::Target& target : codegen::known_targets()) *response.add_targets() = target;
  response.set_database(lang::decode_source(workshop_.database_path().string()));
  try {
    workshop_.existing_database();
    if (workshop_.devices().fleet() != nullptr) describe_fleet(workshop_.devices(), response);
  } catch (const std::runtime_error& error) {
    response.set_database_error(lang::decode_source(error.what()));
  }
  response.set_schema_version(static_cast<int>(db::migrations().size()));
  response.set_cores(static_cast<int>(std::thread::hardware_concurrency()));
  return response;
}

void Service::start_resuming() { jobs_->start_resuming(); }

void Service::drain(std::chrono::steady_clock::time_point deadline) { jobs_->drain(deadline); }

bool Service::draining() const { return jobs_->draining(); }

void Service::shut_down() { jobs_->shut_down(); }

}  // namespace tctune::server
