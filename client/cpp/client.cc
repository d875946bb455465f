#include "client/cpp/client.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <algorithm>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "client/cpp/endpoint.h"
#include "client/cpp/retrying.h"
#include "tctune/v1/admin.grpc.pb.h"
#include "tctune/v1/fleet.grpc.pb.h"
#include "tctune/v1/library.grpc.pb.h"
#include "tctune/v1/service.grpc.pb.h"

namespace tctune::client {
namespace {

using Stub = v1::Tuner::Stub;
using LibraryStub = v1::Library::Stub;
using AdminStub = v1::Admin::Stub;
using FleetStub = v1::Fleet::Stub;

constexpr size_t kChunkBytes = size_t{1} << 20;

// The stubs of one channel.
using Stubs = std::tuple<Stub, LibraryStub, AdminStub, FleetStub>;

std::shared_ptr<Stubs> make_stubs(const std::shared_ptr<grpc::Channel>& channel) {
  return std::make_shared<Stubs>(Stub(channel), LibraryStub(channel), AdminStub(channel),
                                 FleetStub(channel));
}

using RunStream = grpc::ClientReaderWriter<v1::RunStreamRequest, v1::RunStreamResponse>;

// A failed write means that the server has ended the call, and its status says why. Unless they
// must be kept, each input's contents are freed once they are sent.
void send_request(const v1::RunRequest& header, std::vector<std::string>& contents, bool keep,
                  RunStream& stream) {
  v1::RunStreamRequest message;
  *message.mutable_header() = header;
  if (!stream.Write(message)) return;
  for (int index = 0; index < header.inputs_size(); ++index) {
    std::string& data = contents[index];
    message.mutable_chunk()->set_name(header.inputs(index).name());
    for (size_t start = 0; start < data.size(); start += kChunkBytes) {
      message.mutable_chunk()->mutable_data()->assign(data, start, kChunkBytes);
      if (!stream.Write(message)) return;
    }
    if (!keep) std::string().swap(data);
  }
  stream.WritesDone();
}

void add_to_response(const v1::RunStreamResponse& message, v1::RunResponse& response) {
  if (message.has_header()) response = message.header();
  if (!message.has_chunk()) return;
  for (auto* tensors : {response.mutable_outputs(), response.mutable_intermediates()}) {
    const auto tensor = std::ranges::find(*tensors, message.chunk().name(), &v1::TensorData::name);
    if (tensor == tensors->end()) continue;
    tensor->mutable_data()->append(message.chunk().data());
    return;
  }
  throw ServiceError(grpc::INTERNAL, "the server sent data for an output that it never named");
}

}  // namespace

class Client::Connection {
 public:
  Connection(Endpoint endpoint, const std::shared_ptr<grpc::Channel>& channel)
      : endpoint_(std::move(endpoint)), stubs_(make_stubs(channel)) {}

  // One attempt, which a stop request cancels.
  class Call {
   public:
    Call(const Connection& connection, const std::stop_token& stop)
        : connection_(connection),
          stop_(stop),
          stubs_(connection.stubs()),
          on_stop_(stop, [this] { context_.TryCancel(); }) {
      connection.endpoint_.authorize(context_);
    }

    template <typename Service = Stub>
    Service& stub() const {
      return std::get<Service>(*stubs_);
    }

    grpc::ClientContext* context() { return &context_; }

    void check(const grpc::Status& status) const {
      if (status.ok()) return;
      if (stop_.stop_requested()) throw CancelledError();
      if (status.error_code() == grpc::UNAVAILABLE) connection_.discard(stubs_);
      connection_.endpoint_.throw_failure(status, context_);
    }

   private:
    const Connection& connection_;
    std::stop_token stop_;
    std::shared_ptr<Stubs> stubs_;
    grpc::ClientContext context_;
    std::stop_callback<std::function<void()>> on_stop_;
  };

  template <typename Service, typename Request, typename Response>
  Response call(grpc::Status (Service::*method)(grpc::ClientContext*, const Request&, Response*),
                const Request& request, const RetryOptions& retries,
                const std::stop_token& stop) const {
    Response response;
    Retrier retrier(retries, stop);
    retrier.run([&] {
      Call call(*this, stop);
      call.check((call.stub<Service>().*method)(call.context(), request, &response));
    });
    retrier.note_success();
    return response;
  }

  template <typename Service, typename Request, typename Response>
  using Stream = std::unique_ptr<grpc::ClientReader<Response>> (Service::*)(grpc::ClientContext*,
                                                                            const Request&);

  template <typename Service, typename Request, typename Response, typename Take>
  void read(Stream<Service, Request, Response> method, const Request& request, const Take& take,
            const std::stop_token& stop) const {
    Call call(*this, stop);
    const auto stream = (call.stub<Service>().*method)(call.context(), request);
    for (Response part; stream->Read(&part);) take(part);
    call.check(stream->Finish());
  }

  // It starts again only while `take` has had nothing.
  template <typename Service, typename Request, typename Response, typename Take>
  void download(Stream<Service, Request, Response> method, const Request& request, const Take& take,
                const RetryOptions& retries, const std::stop_token& stop) const {
    bool is_untouched = true;
    const auto touch = [&](const Response& part) {
      is_untouched = false;
      take(part);
    };
    Retrier(retries, stop).run([&] { read(method, request, touch, stop); }, is_untouched);
  }

  bool is_remote() const { return endpoint_.can_open_channels(); }

 private:
  std::shared_ptr<Stubs> stubs() const {
    const std::scoped_lock lock(mutex_);
    if (!stubs_) stubs_ = make_stubs(endpoint_.open_channel());
    return stubs_;
  }

  // A channel that has failed refuses calls for a while, and keeps a name's old addresses.
  void discard(const std::shared_ptr<Stubs>& failed) const {
    const std::scoped_lock lock(mutex_);
    if (is_remote() && stubs_ == failed) stubs_.reset();
  }

  const Endpoint endpoint_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Stubs> stubs_;
};

Client Client::connect(const ConnectOptions& options, const std::stop_token& stop) {
  const Endpoint endpoint(options);
  const std::shared_ptr<grpc::Channel> channel = endpoint.open_channel();
  const bool is_up = endpoint.await_channel(*channel, options.patience, stop);
  Client client(std::make_shared<const Connection>(endpoint, channel), options.retries);
  if (is_up) return client;
  try {
    client.with({}).describe_server(stop);  // only a call learns why a connection failed
  } catch (const UnavailableError& error) {
    endpoint.check_tls(error.what());
    throw;
  }
  return client;
}

Client Client::connect(const std::string& address, const std::stop_token& stop,
                       std::chrono::milliseconds patience) {
  ConnectOptions options = ConnectOptions::from_environment(address);
  options.patience = patience;
  return connect(options, stop);
}

Client::Client(const std::shared_ptr<grpc::Channel>& channel)
    : Client(std::make_shared<const Connection>(Endpoint(), channel), {}) {}

Client::Client(std::shared_ptr<const Connection> connection, RetryOptions retries)
    : connection_(std::move(connection)), retries_(std::move(retries)) {}

Client Client::with(RetryOptions retries) const { return {connection_, std::move(retries)}; }

v1::InspectResponse Client::inspect(const v1::InspectRequest& request,
                                    const std::stop_token& stop) const {
  return connection_->call(&Stub::Inspect, request, retries_, stop);
}

v1::DifferentiateResponse Client::differentiate(const v1::DifferentiateRequest& request,
                                                const std::stop_token& stop) const {
  return connection_->call(&Stub::Differentiate, request, retries_, stop);
}

v1::CompileResponse Client::compile(const v1::CompileRequest& request,
                                    const std::stop_token& stop) const {
  return connection_->call(&Stub::Compile, request, retries_, stop);
}

v1::RunResponse Client::run(v1::RunRequest request, const std::stop_token& stop) const {
  std::vector<std::string> contents;
  for (v1::TensorData& input : *request.mutable_inputs()) {
    contents.push_back(std::exchange(*input.mutable_data(), {}));
  }
  // A server in this process is never retried, and needs the memory for its own copy.
  bool has_inputs = connection_->is_remote();
  v1::RunResponse response;
  const auto attempt = [&] {
    Connection::Call call(*connection_, stop);
    const auto stream = call.stub().RunStream(call.context());
    send_request(request, contents, has_inputs, *stream);
    for (v1::RunStreamResponse message; stream->Read(&message);) {
      has_inputs = false;
      contents.clear();
      add_to_response(message, response);
    }
    call.check(stream->Finish());
  };
  Retrier(retries_, stop).run(attempt, has_inputs);
  return response;
}

v1::Job Client::start_job(const v1::StartJobRequest& request, const std::stop_token& stop) const {
  v1::StartJobRequest named = request;
  if (named.request_id().empty()) named.set_request_id(make_request_id());
  return connection_->call(&Stub::StartJob, named, retries_, stop);
}

void Client::watch_once(const v1::WatchJobRequest& request,
                        const std::function<void(const v1::WatchJobResponse&)>& on_update,
                        const std::stop_token& stop) const {
  connection_->read(&Stub::WatchJob, request, on_update, stop);
}

v1::Job Client::get_job(const v1::GetJobRequest& request, const std::stop_token& stop) const {
  return connection_->call(&Stub::GetJob, request, retries_, stop);
}

v1::Job Client::get_job(const std::string& job, const std::stop_token& stop) const {
  v1::GetJobRequest request;
  request.set_job(job);
  return get_job(request, stop);
}

v1::ListJobsResponse Client::list_jobs(const v1::ListJobsRequest& request,
                                       const std::stop_token& stop) const {
  return connection_->call(&Stub::ListJobs, request, retries_, stop);
}

v1::ListTrialsResponse Client::list_trials(const v1::ListTrialsRequest& request,
                                           const std::stop_token& stop) const {
  return connection_->call(&Stub::ListTrials, request, retries_, stop);
}

v1::Job Client::cancel_job(const v1::CancelJobRequest& request, const std::stop_token& stop) const {
  return connection_->call(&Stub::CancelJob, request, retries_, stop);
}

v1::Job Client::cancel_job(const std::string& job, const std::stop_token& stop) const {
  v1::CancelJobRequest request;
  request.set_job(job);
  return cancel_job(request, stop);
}

v1::FetchKernelResponse Client::fetch_kernel(const v1::FetchKernelRequest& request,
                                             const std::stop_token& stop) const {
  return connection_->call(&Stub::FetchKernel, request, retries_, stop);
}

v1::TopKResponse Client::top_k(const v1::TopKRequest& request, const std::stop_token& stop) const {
  v1::TopKResponse ranking = connection_->call(&Stub::TopK, request, retries_, stop);
  while (!request.has_page_size() && !ranking.next_page_token().empty()) {
    v1::TopKRequest next = request;
    next.set_page_token(std::exchange(*ranking.mutable_next_page_token(), {}));
    ranking.MergeFrom(connection_->call(&Stub::TopK, next, retries_, stop));
  }
  return ranking;
}

v1::DescribeServerResponse Client::describe_server(const std::stop_token& stop) const {
  return connection_->call(&Stub::DescribeServer, v1::DescribeServerRequest(), retries_, stop);
}

v1::ListWorkersResponse Client::list_workers(const std::stop_token& stop) const {
  return connection_->call(&FleetStub::ListWorkers, v1::ListWorkersRequest(), retries_, stop);
}

v1::PlanJobResponse Client::plan_job(const v1::StartJobRequest& request,
                                     const std::stop_token& stop) const {
  return connection_->call(&LibraryStub::PlanJob, request, retries_, stop);
}

v1::LockKernelResponse Client::lock_kernel(const v1::LockKernelRequest& request,
                                           const std::stop_token& stop) const {
  return connection_->call(&LibraryStub::LockKernel, request, retries_, stop);
}

v1::FetchLockedResponse Client::fetch_locked(const v1::FetchLockedRequest& request,
                                             const std::stop_token& stop) const {
  return connection_->call(&LibraryStub::FetchLocked, request, retries_, stop);
}

v1::Inventory Client::export_archive(const v1::ExportRequest& request,
                                     const std::function<void(std::string_view)>& write,
                                     const std::stop_token& stop) const {
  v1::Inventory exported;
  const auto take = [&](const v1::ExportResponse& part) {
    write(part.data());
    exported = part.exported();
  };
  connection_->download(&LibraryStub::Export, request, take, retries_, stop);
  return exported;
}

v1::ImportResponse Client::import_archive(const std::function<std::string()>& read,
                                          bool trust_binaries, const std::stop_token& stop) const {
  Connection::Call call(*connection_, stop);
  v1::ImportResponse response;
  const auto stream = call.stub<LibraryStub>().Import(call.context(), &response);
  v1::ImportRequest part;
  part.set_trust_binaries(trust_binaries);
  do {
    part.set_data(read());
  } while (!part.data().empty() && stream->Write(part));
  stream->WritesDone();
  call.check(stream->Finish());
  return response;
}

v1::AddSeedsResponse Client::add_seeds(const v1::AddSeedsRequest& request,
                                       const std::stop_token& stop) const {
  return connection_->call(&LibraryStub::AddSeeds, request, retries_, stop);
}

v1::ListProblemsResponse Client::list_problems(const v1::ListProblemsRequest& request,
                                               const std::stop_token& stop) const {
  return connection_->call(&LibraryStub::ListProblems, request, retries_, stop);
}

v1::ListProblemTrialsResponse Client::list_problem_trials(
    const v1::ListProblemTrialsRequest& request, const std::stop_token& stop) const {
  return connection_->call(&LibraryStub::ListProblemTrials, request, retries_, stop);
}

void Client::backup(const std::function<void(std::string_view)>& write,
                    const std::stop_token& stop) const {
  const auto take = [&](const v1::BackupResponse& part) { write(part.data()); };
  connection_->download(&AdminStub::Backup, v1::BackupRequest(), take, retries_, stop);
}

v1::PruneResponse Client::prune(const v1::PruneRequest& request,
                                const std::stop_token& stop) const {
  return connection_->call(&AdminStub::Prune, request, retries_, stop);
}

v1::CheckResponse Client::check(const v1::CheckRequest& request,
                                const std::stop_token& stop) const {
  return connection_->call(&AdminStub::Check, request, retries_, stop);
}

}  // namespace tctune::client
