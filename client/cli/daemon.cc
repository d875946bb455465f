#include "client/cli/daemon.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <future>
#include <mutex>
#include <system_error>

#include "client/cli/console.h"
#include "server/access/gate.h"
#include "server/address.h"
#include "server/operations/service_manager.h"

namespace tctune::cli {
namespace {

using Clock = std::chrono::steady_clock;

// `timeout` and some supervisors signal a process and then its group.
constexpr std::chrono::milliseconds kEchoTime(100);
constexpr int kStopped = 0;
constexpr int kUsualHttpPort = 50080;

// Carries signal numbers, and kStopped. Masks and ignored signals would pass to child processes.
std::array<int, 2> events = {-1, -1};

void post(int event) {
  const int saved = errno;
  const char byte = static_cast<char>(event);
  [[maybe_unused]] const ssize_t written = write(events[1], &byte, 1);
  errno = saved;
}

int next_event() {
  char byte = 0;
  // ThreadSanitizer delays a handler until the call returns, which a restarted read never does.
  pollfd readable = {.fd = events[0], .events = POLLIN};
  while (poll(&readable, 1, -1) != 1 || read(events[0], &byte, 1) != 1) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "cannot wait");
  }
  return byte;
}

void handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

void reload(const RunningDaemon& daemon) {
  if (!daemon.reload) return;
  try {
    daemon.reload();
    server::log_info("configuration_reloaded");
  } catch (const std::exception& error) {
    server::log_error("configuration_refused", {{"error", error.what()}});
  }
}

void stop(const RunningDaemon& daemon) {
  server::notify_stopping();
  Clock::time_point signalled = Clock::now();
  std::future<void> draining = std::async(std::launch::async, [&daemon] {
    const absl::Cleanup wake = [] { post(kStopped); };
    daemon.drain();
  });
  std::future<void> cutting_short;
  for (int event = next_event(); event != kStopped; event = next_event()) {
    if (event == SIGHUP || Clock::now() - signalled < kEchoTime) continue;
    if (cutting_short.valid()) std::_Exit(static_cast<int>(ExitStatus::kFailed));
    signalled = Clock::now();
    server::log_warning("drain_cut_short");
    cutting_short = std::async(std::launch::async, daemon.shut_down);
  }
  draining.get();
}

}  // namespace

void hold_daemon_signals() {
  if (pipe2(events.data(), O_CLOEXEC) != 0 || fcntl(events[1], F_SETFL, O_NONBLOCK) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) handle(number, post);
  handle(SIGPIPE, [](int) {});
}

void wait_for(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [] { return false; });
}

std::string usual_http_address() {
  server::Address address = {"127.0.0.1", kUsualHttpPort};
  try {
    server::check_available(address);
  } catch (const std::runtime_error&) {
    address.port = 0;
  }
  return address.text();
}

void announce(const Arguments& arguments, const std::string& address,
              const std::string& http_address, const std::string& dashboard_url) {
  if (arguments.json) {
    print(fmt::format("{{\"address\": {:?}, \"http_address\": {:?}}}\n", address, http_address));
  } else {
    std::string lines = fmt::format("Listening on {}\n", address);
    if (!http_address.empty()) lines += fmt::format("HTTP on {}\n", http_address);
    if (!dashboard_url.empty()) lines += fmt::format("Dashboard at {}\n", dashboard_url);
    print(lines);
  }
}

void run_daemon(const Arguments& arguments, const RunningDaemon& daemon) {
  try {
    announce(arguments, daemon.address, daemon.http_address, daemon.dashboard_url);
  } catch (const std::system_error& error) {
    server::log_warning("announcement_failed", {{"error", error.what()}});
  }
  server::notify_ready();
  while (next_event() == SIGHUP) reload(daemon);
  stop(daemon);
}

ExitStatus check_configuration(const Arguments& arguments, const Configuration& configuration) {
  for (const std::optional<std::string>& address : {configuration.listen, configuration.http}) {
    if (address)
      server::check_exposure(server::parse_listen_address(*address), configuration.access);
  }
  const server::Gate gate(configuration.access, configuration.limits);
  print(arguments.json ? "{\"valid\": true}\n" : "The configuration is valid.\n");
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
