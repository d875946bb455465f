#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>

#include "db/compile_cache.h"
#include "server/caller.h"
#include "server/job_queue_options.h"
#include "server/limits.h"
#include "server/workshop.h"
#include "tctune/v1/service.pb.h"

namespace tctune::server {

class JobQueue;

struct ServiceOptions {
  std::filesystem::path database;
  JobQueueOptions jobs;
  Limits limits;  // those on budgets and on the queue apply here
  std::shared_ptr<compile::Compiler> compiler = compile::make_compiler();
  measure::DeviceOpener open_device = measure::make_device_opener();
  int64_t compile_cache_bytes = db::kCompileCacheBytes;
  std::shared_ptr<fleet::Fleet> fleet;  // null without workers
};

// The calls of tctune.v1.Tuner, with no transport: service.proto says what each does. They throw
// the exceptions of proto/error.h, LimitError, PermissionError and ShutdownError. Thread-safe.
class Service {
 public:
  // Opens nothing yet.
  explicit Service(const ServiceOptions& options);
  ~Service();

  v1::InspectResponse inspect(const v1::InspectRequest& request);
  v1::DifferentiateResponse differentiate(const v1::DifferentiateRequest& request);
  v1::CompileResponse compile(const v1::CompileRequest& request, const std::stop_token& stop = {});
  v1::RunResponse run(v1::RunRequest request, const std::stop_token& stop = {});

  v1::Job start_job(const v1::StartJobRequest& request, const Caller& caller = {});
  // Returns after it has sent the job in a final or abandoned state.
  void watch_job(const v1::WatchJobRequest& request,
                 const std::function<void(const v1::WatchJobResponse&)>& send,
                 const std::stop_token& stop = {}, const Caller& caller = {});
  v1::Job get_job(const v1::GetJobRequest& request, const Caller& caller = {});
  v1::ListJobsResponse list_jobs(const v1::ListJobsRequest& request, const Caller& caller = {});
  v1::ListTrialsResponse list_trials(const v1::ListTrialsRequest& request,
                                     const Caller& caller = {});
  v1::Job cancel_job(const v1::CancelJobRequest& request, const Caller& caller = {});

  v1::FetchKernelResponse fetch_kernel(const v1::FetchKernelRequest& request,
                                       const std::stop_token& stop = {});
  v1::TopKResponse top_k(const v1::TopKRequest& request);

  v1::DescribeServerResponse describe_server();

  // What the calls of tctune.v1.Library work on.
  Workshop& workshop() { return workshop_; }

  // Opens the database now, so that a refusal comes before any call does.
  void open_database() { workshop_.database(); }
  // Makes this a server's service, which resumes any abandoned job and whose jobs outlive it. Call
  // it before taking calls.
  void start_resuming();

  // Refuses new jobs, waits until the trials in flight are stored or the deadline has passed, and
  // shuts down. Other calls work meanwhile, and shut_down() cuts it short.
  void drain(std::chrono::steady_clock::time_point deadline);
  // True from the start of drain() or shut_down().
  bool draining() const;
  // Stops jobs and watches now.
  void shut_down();

 private:
  Workshop workshop_;
  const std::unique_ptr<JobQueue> jobs_;
};

}  // namespace tctune::server
