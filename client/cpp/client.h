#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "client/cpp/connect_options.h"
#include "client/cpp/errors.h"
#include "proto/error.h"
#include "tctune/v1/admin.pb.h"
#include "tctune/v1/fleet.pb.h"
#include "tctune/v1/library.pb.h"
#include "tctune/v1/service.pb.h"

namespace grpc {
class Channel;
}

namespace tctune::client {

// The services of `tctune serve`, whose .proto files say what each call does.
// Thread-safe. Copies share one connection.
//
// A call throws InputError for a bad request, NotFoundError if nothing stored matches,
// CancelledError as soon as `stop` is requested, and otherwise one of errors.h.
class Client {
 public:
  // Throws InputError for bad options, and UnavailableError if nothing answers. This first attempt
  // is never repeated.
  static Client connect(const ConnectOptions& options, const std::stop_token& stop = {});
  // The same, with ConnectOptions::from_environment(address).
  static Client connect(const std::string& address, const std::stop_token& stop = {},
                        std::chrono::milliseconds patience = std::chrono::seconds(4));

  // Over a channel that the caller made, which should not limit the size of an answer.
  explicit Client(const std::shared_ptr<grpc::Channel>& channel);

  // A client on the same connection that waits differently.
  Client with(RetryOptions retries) const;

  v1::InspectResponse inspect(const v1::InspectRequest& request,
                              const std::stop_token& stop = {}) const;
  v1::DifferentiateResponse differentiate(const v1::DifferentiateRequest& request,
                                          const std::stop_token& stop = {}) const;
  v1::CompileResponse compile(const v1::CompileRequest& request,
                              const std::stop_token& stop = {}) const;
  // Tensors travel in chunks, so they may have any size. Move the request in to save a copy.
  v1::RunResponse run(v1::RunRequest request, const std::stop_token& stop = {}) const;

  // Makes up a request id if there is none, so that a retry starts nothing new.
  v1::Job start_job(const v1::StartJobRequest& request, const std::stop_token& stop = {}) const;
  // Calls `on_update` with each step, and returns the job once it is final or abandoned. A stop
  // request ends the watch, not the job. With a reconnect_time it goes on over restarts, sends each
  // trial once, gives an abandoned job that long to be resumed, and polls if no watch is free.
  v1::Job watch_job(const v1::WatchJobRequest& request,
                    const std::function<void(const v1::WatchJobResponse&)>& on_update,
                    const std::stop_token& stop = {}) const;
  // Waits in the same way, silently.
  v1::Job wait_for_job(const std::string& job, const std::stop_token& stop = {}) const;
  v1::Job get_job(const std::string& job, const std::stop_token& stop = {}) const;
  v1::Job get_job(const v1::GetJobRequest& request, const std::stop_token& stop = {}) const;
  v1::ListJobsResponse list_jobs(const v1::ListJobsRequest& request,
                                 const std::stop_token& stop = {}) const;
  v1::ListTrialsResponse list_trials(const v1::ListTrialsRequest& request,
                                     const std::stop_token& stop = {}) const;
  v1::Job cancel_job(const std::string& job, const std::stop_token& stop = {}) const;
  v1::Job cancel_job(const v1::CancelJobRequest& request, const std::stop_token& stop = {}) const;

  v1::FetchKernelResponse fetch_kernel(const v1::FetchKernelRequest& request,
                                       const std::stop_token& stop = {}) const;
  // Gathers all the pages, unless the request sets a page_size.
  v1::TopKResponse top_k(const v1::TopKRequest& request, const std::stop_token& stop = {}) const;

  v1::DescribeServerResponse describe_server(const std::stop_token& stop = {}) const;
  v1::ListWorkersResponse list_workers(const std::stop_token& stop = {}) const;

  v1::PlanJobResponse plan_job(const v1::StartJobRequest& request,
                               const std::stop_token& stop = {}) const;
  v1::LockKernelResponse lock_kernel(const v1::LockKernelRequest& request,
                                     const std::stop_token& stop = {}) const;
  v1::FetchLockedResponse fetch_locked(const v1::FetchLockedRequest& request,
                                       const std::stop_token& stop = {}) const;
  // Passes the archive to `write` in parts. They are a whole archive only if it returns.
  v1::Inventory export_archive(const v1::ExportRequest& request,
                               const std::function<void(std::string_view)>& write,
                               const std::stop_token& stop = {}) const;
  // `read` gives the archive in parts of about 1 MiB, and then an empty one.
  v1::ImportResponse import_archive(const std::function<std::string()>& read,
                                    bool trust_binaries = false,
                                    const std::stop_token& stop = {}) const;
  v1::AddSeedsResponse add_seeds(const v1::AddSeedsRequest& request,
                                 const std::stop_token& stop = {}) const;
  v1::ListProblemsResponse list_problems(const v1::ListProblemsRequest& request,
                                         const std::stop_token& stop = {}) const;
  v1::ListProblemTrialsResponse list_problem_trials(const v1::ListProblemTrialsRequest& request,
                                                    const std::stop_token& stop = {}) const;

  // Passes a copy of the database to `write` in parts. They are a whole copy only if it returns.
  void backup(const std::function<void(std::string_view)>& write,
              const std::stop_token& stop = {}) const;
  v1::PruneResponse prune(const v1::PruneRequest& request, const std::stop_token& stop = {}) const;
  v1::CheckResponse check(const v1::CheckRequest& request, const std::stop_token& stop = {}) const;

 private:
  class Connection;
  Client(std::shared_ptr<const Connection> connection, RetryOptions retries);

  // One stream, however it ends.
  void watch_once(const v1::WatchJobRequest& request,
                  const std::function<void(const v1::WatchJobResponse&)>& on_update,
                  const std::stop_token& stop) const;

  std::shared_ptr<const Connection> connection_;
  RetryOptions retries_;
};

}  // namespace tctune::client
