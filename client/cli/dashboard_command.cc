#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/daemon.h"
#include "client/cli/interrupt.h"
#include "client/cli/service.h"
#include "proto/error.h"
#include "server/address.h"
#include "server/server.h"

namespace tctune::cli {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// In a session of its own, so that Ctrl-C here does not close the user's browser.
bool start_detached(std::string program, std::string argument) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, descriptor, "/dev/null", O_RDWR, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const std::array<char*, 3> words = {program.data(), argument.data(), nullptr};
  const int error = posix_spawnp(nullptr, words[0], &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error == 0;
}

// xdg-open understands a BROWSER that has arguments or alternatives.
bool open_browser(const std::string& url) {
  const std::string browser = variable("BROWSER");
  if (!browser.empty() && start_detached(browser, url)) return true;
  if (browser.empty() && variable("DISPLAY").empty() && variable("WAYLAND_DISPLAY").empty()) {
    return false;
  }
  return start_detached("xdg-open", url);
}

std::string loopback_address(const std::string& text) {
  const server::Address address = server::parse_listen_address(text);
  if (!server::spells_loopback(address.host)) {
    throw InputError(fmt::format(
        "dashboard listens only on loopback, and {} is not; `tctune serve --http` serves others",
        address.host));
  }
  return address.text();
}

}  // namespace

// Its server is a private one, so looking at a database never starts work on it.
ExitStatus dashboard(const Arguments& arguments) {
  server::ServerOptions options;
  options.database = database_path(arguments);
  options.http = arguments.http ? loopback_address(*arguments.http) : usual_http_address();

  const std::stop_token stop = catch_interrupts();
  server::Server server(options);
  const std::string url = fmt::format("http://{}/", server.http_address());
  print(arguments.json ? fmt::format("{{\"url\": {:?}}}\n", url)
                       : fmt::format("Dashboard at {}\n", url));
  std::error_code ignored;
  note(fmt::format(
      "Showing {}{}. Ctrl-C stops the dashboard, and the jobs that were started in it.",
      options.database.string(),
      std::filesystem::exists(options.database, ignored) ? "" : ", which does not exist yet"));
  if (!arguments.no_browser && !open_browser(url)) note("No browser was found: open that URL.");
  wait_for(stop);
  server.shut_down();
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
