#include "server/server.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "server/access/rpc_server.h"
#include "server/admin/methods.h"
#include "server/dashboard/api.h"
#include "server/dashboard/methods.h"
#include "server/dashboard/pages.h"
#include "server/fleet/listing.h"
#include "server/grpc_service.h"
#include "server/operations/http_listener.h"
#include "server/operations/log.h"
#include "server/operations/operation_routes.h"
#include "server/service.h"
#include "server/sharing.h"

namespace tctune::server {
namespace {

constexpr std::chrono::milliseconds kDrainPoll(20);

ServiceOptions service_options(const ServerOptions& options, const Limits& limits) {
  return {.database = options.database,
          .jobs = {.running_jobs = options.running_jobs},
          .limits = limits,
          .compiler = compile::make_compiler({.deadline = limits.compile_time}),
          .fleet = options.fleet};
}

std::vector<Address> addresses_of(const ServerOptions& options) {
  std::vector<Address> addresses;
  if (options.listen) addresses.push_back(parse_listen_address(*options.listen));
  if (options.http) addresses.push_back(parse_listen_address(*options.http));
  return addresses;
}

}  // namespace

struct Server::State {
  explicit State(const ServerOptions& options)
      : gate(options.access, options.listen ? options.limits : options.limits.lifted()),
        service(service_options(options, gate.limits())) {}

  Methods methods(Callers callers) {
    Methods all;
    add_tuner_methods(all, service);
    add_library_methods(all, service, callers);
    add_dashboard_methods(all, service.workshop());
    add_admin_methods(all, service.workshop());
    all.unary<v1::ListWorkersRequest>("tctune.v1.Fleet/ListWorkers", [this](Call&, const auto&) {
      return fleet::list_workers(service.workshop().devices().fleet());
    });
    return all;
  }

  Routes routes(const Methods& all) {
    Routes routes = operation_routes({.ready = [this] { return ready(); },
                                      .database = service.workshop().database_path().string()});
    std::ranges::move(api_routes(all, gate), std::back_inserter(routes));
    std::ranges::move(page_routes(), std::back_inserter(routes));
    return routes;
  }

  // Throws if the database cannot be read.
  bool ready() {
    if (leaving) return false;
    db::Transaction transaction = service.workshop().database().read();
    transaction->integer("PRAGMA user_version");
    return true;
  }

  void stop_being_ready() {
    leaving = true;
    rpc->set_serving(false);
  }

  Gate gate;
  Service service;
  std::optional<RpcServer> rpc;
  std::optional<HttpListener> http;
  std::atomic<bool> leaving = false;  // from the start of a drain or a shut-down
  std::atomic<bool> stopping = false;
  std::once_flag shut_down;
};

Server::Server(const ServerOptions& options) {
  // What can be refused is, before the database is made or its jobs are taken over.
  const std::vector<Address> addresses = addresses_of(options);
  for (const Address& address : addresses) check_exposure(address, options.access);
  state_ = std::make_unique<State>(options);
  for (const Address& address : addresses) check_available(address);
  if (options.listen) {
    state_->service.open_database();
    // First, or a watcher that reconnects at once would be told that its job is abandoned.
    state_->service.start_resuming();
  } else if (options.http) {
    state_->service.workshop().existing_database();
  }
  const Methods methods = state_->methods(options.listen ? Callers::kAnyone : Callers::kOwner);
  state_->rpc.emplace(Endpoint{.listen = options.listen, .socket = options.socket}, state_->gate,
                      methods);
  if (options.http) state_->http.emplace(*options.http, state_->gate, state_->routes(methods));
  log_info("server_started", {{"address", address()},
                              {"http_address", http_address()},
                              {"database", options.database.string()},
                              {"tls", options.access.tls_cert.has_value()},
                              {"tokens", options.access.tokens.has_value()}});
}

Server::~Server() { shut_down(); }

const std::string& Server::address() const { return state_->rpc->address(); }

const std::string& Server::http_address() const {
  static const std::string none;
  return state_->http ? state_->http->address() : none;
}

const std::vector<Route>& Server::http_routes() const {
  static const Routes none;
  return state_->http ? state_->http->routes() : none;
}

std::shared_ptr<grpc::Channel> Server::channel() { return state_->rpc->channel(); }

void Server::drain(std::chrono::milliseconds time) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  log_info("server_draining", {{"seconds", time}});
  state_->stop_being_ready();
  state_->gate.refuse_heavy_calls();
  state_->service.drain(deadline);
  while (state_->gate.heavy_calls_in_progress() > 0 && !state_->stopping &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kDrainPoll);
  }
  shut_down();
}

void Server::shut_down() {
  std::call_once(state_->shut_down, [this] {
    state_->stopping = true;
    state_->stop_being_ready();
    state_->service.shut_down();
    state_->rpc->shut_down();
    if (state_->http) state_->http->shut_down();
    log_info("server_stopped");
  });
}

}  // namespace tctune::server
