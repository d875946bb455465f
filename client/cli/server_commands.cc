#include <fmt/core.h>

#include <optional>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/daemon.h"
#include "client/cli/interrupt.h"
#include "client/cli/private_serving.h"
#include "client/cli/reports.h"
#include "client/cli/service.h"
#include "client/cli/values.h"
#include "server/address.h"
#include "server/server.h"

namespace tctune::cli {
namespace {

// The environment's configuration is meant for a shared server, so this reads none.
ExitStatus serve_privately(Arguments arguments) {
  if (arguments.config) throw InputError("--private takes no --config");
  if (arguments.check_config) throw InputError("--private takes no --check-config");
  if (!arguments.assignments.empty()) throw InputError("--private takes no --set");
  server::ServerOptions options;
  for (const auto& [flag, texts] : arguments.settings) {
    if (flag == "--db") {
      arguments.database = texts.back();
    } else if (flag == "--running-jobs") {
      options.running_jobs = parse_count(flag, texts.back());
    } else {
      throw InputError("--private takes no " + flag);
    }
  }
  options.database = database_path(arguments);

  const std::stop_token stop = catch_interrupts();
  const PrivateSocket socket;
  options.socket = socket.path();
  stop_at_end_of_input();
  server::Server server(options);
  announce(arguments, server.address());
  wait_for(stop);
  server.shut_down();
  return ExitStatus::kDone;
}

bool uses_workers(const Configuration& configuration) {
  return !configuration.workers.addresses.empty() || configuration.workers.file;
}

// A server that takes any free port is one of several, so it leaves the usual HTTP port alone too.
std::optional<std::string> http_address_of(const Configuration& configuration,
                                           const std::string& listen) {
  if (configuration.http || configuration.http_is_off) return configuration.http;
  return server::parse_listen_address(listen).port == 0 ? "127.0.0.1:0" : usual_http_address();
}

std::string dashboard_url(const std::string& http_address, const server::AccessOptions& access) {
  if (http_address.empty()) return "";
  server::Address address = server::parse_listen_address(http_address);
  if (address.host == "0.0.0.0" || address.host == "[::]") address.host = "localhost";
  return fmt::format("{}://{}/", access.tls_cert ? "https" : "http", address.text());
}

// The other files are followed without a signal, and the other settings need a restart.
void reload_workers(const Arguments& arguments, server::fleet::Fleet* fleet) {
  const Configuration fresh = configure(arguments, Daemon::kServer);
  if (fleet != nullptr) {
    server::fleet::set_addresses(*fleet, fresh.workers.addresses);
  } else if (uses_workers(fresh)) {
    throw InputError("a server that started without workers needs a restart to use them");
  }
}

}  // namespace

ExitStatus serve(const Arguments& arguments) {
  if (arguments.server) throw InputError("serve takes --listen, not --server");
  if (arguments.for_parent) return serve_privately(arguments);
  const Configuration configuration = configure(arguments, Daemon::kServer);
  if (arguments.check_config) {
    server::fleet::check_options(configuration.workers);
    return check_configuration(arguments, configuration);
  }

  hold_daemon_signals();
  const server::Logging logging(configuration.log);
  server::ServerOptions options;
  options.database = configuration.database.value_or(database_path(arguments));
  options.listen = configuration.listen.value_or(std::string(server::kDefaultAddress));
  options.http = http_address_of(configuration, *options.listen);
  options.running_jobs = configuration.running_jobs;
  options.access = configuration.access;
  options.limits = configuration.limits;
  if (uses_workers(configuration)) options.fleet = server::fleet::make_fleet(configuration.workers);
  server::Server server(options);
  run_daemon(arguments, {.address = server.address(),
                         .http_address = server.http_address(),
                         .dashboard_url = dashboard_url(server.http_address(), options.access),
                         .drain = [&] { server.drain(configuration.drain_time); },
                         .shut_down = [&] { server.shut_down(); },
                         .reload = [&] { reload_workers(arguments, options.fleet.get()); }});
  return ExitStatus::kDone;
}

ExitStatus doctor(const Arguments& arguments) {
  const Service service(arguments);
  const v1::DescribeServerResponse machine = service->describe_server(service.stop());
  v1::ListWorkersResponse fleet;
  if (service.is_remote()) fleet = service->list_workers(service.stop());
  print_result(arguments, machine, describe_server(machine, service.address(), fleet));
  for (const std::string& problem : fleet.problems()) warn(problem);
  // Having no GPU is no fault: the emulator stands in.
  const bool healthy = machine.nvrtc_error().empty() && machine.database_error().empty();
  return healthy ? ExitStatus::kDone : ExitStatus::kFailed;
}

ExitStatus workers(const Arguments& arguments) {
  if (!server_address(arguments)) throw InputError("workers needs --server or TCTUNE_SERVER");
  const Service service(arguments);
  const v1::ListWorkersResponse fleet = service->list_workers(service.stop());
  print_result(arguments, fleet, describe_workers(fleet));
  for (const std::string& problem : fleet.problems()) warn(problem);
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
