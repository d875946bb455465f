#include "client/cli/service.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "client/cli/console.h"
#include "client/cli/interrupt.h"

namespace tctune::cli {
namespace {

// An empty variable counts as unset.
std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path data_directory() {
  // The XDG specification says to ignore a relative path.
  if (const auto data = environment("XDG_DATA_HOME"); data && data->starts_with('/')) return *data;
  const passwd* user = getpwuid(getuid());
  const std::filesystem::path home = environment("HOME").value_or(user ? user->pw_dir : "/");
  return home / ".local/share";
}

std::optional<std::string> server_address(const Arguments& arguments) {
  if (arguments.server && arguments.database) warn("--db is ignored: the server has its own");
  if (arguments.server || arguments.database) return arguments.server;
  return environment("TCTUNE_SERVER");
}

std::unique_ptr<server::Server> start_private_server(const Arguments& arguments) {
  return std::make_unique<server::Server>(
      server::ServerOptions{.database = database_path(arguments)});
}

}  // namespace

std::filesystem::path database_path(const Arguments& arguments) {
  if (arguments.database) {
    if (arguments.database->empty()) throw InputError("--db needs a path, and it is empty");
    return *arguments.database;
  }
  if (const auto path = environment("TCTUNE_DB")) return *path;
  return data_directory() / "tctune/tctune.db";
}

Service::Service(const Arguments& arguments)
    : stop_(catch_interrupts()),
      address_(server_address(arguments)),
      own_server_(address_ ? nullptr : start_private_server(arguments)),
      client_(address_ ? client::Client::connect(*address_, stop_)
                       : client::Client(own_server_->channel())) {}

}  // namespace tctune::cli
