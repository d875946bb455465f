#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>

#include "client/cli/configuration.h"

// The life of `serve`, `worker` and `dashboard` as processes.
namespace tctune::cli {

// From this call on, the signals that run_daemon handles wait for it.
void hold_daemon_signals();

void wait_for(const std::stop_token& stop);

// Where the dashboard goes if nothing says where: a fixed port on loopback, or any if that is
// taken.
std::string usual_http_address();

// A server or a worker that has started.
struct RunningDaemon {
  std::string address;
  std::string http_address;   // empty for none
  std::string dashboard_url;  // likewise
  std::function<void()> drain;
  // Cuts a drain short, from another thread.
  std::function<void()> shut_down;
  // Takes up a changed configuration, or is empty. An exception leaves the old one in force.
  std::function<void()> reload;
};

// With --json it is one line, so that a script can read it and go on.
void announce(const Arguments& arguments, const std::string& address,
              const std::string& http_address = "", const std::string& dashboard_url = "");

// Announces the addresses, and returns once the daemon has stopped. SIGTERM or SIGINT drains it, a
// second one shuts it down, and a third ends the process. SIGHUP reloads.
void run_daemon(const Arguments& arguments, const RunningDaemon& daemon);

// Does for --check-config what starting would, short of binding a port or opening a database or a
// device. Throws InputError.
ExitStatus check_configuration(const Arguments& arguments, const Configuration& configuration);

}  // namespace tctune::cli
