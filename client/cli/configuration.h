#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "client/cli/settings_file.h"
#include "server/access/options.h"
#include "server/fleet/options.h"
#include "server/limits.h"
#include "server/operations/log.h"

// The settings of `serve` and `worker`. docs/configuration.md lists them.
namespace tctune::cli {

struct Configuration {
  std::optional<std::string> listen;
  std::optional<std::string> http;
  bool http_is_off = false;  // it was set to nothing
  server::AccessOptions access;
  server::Limits limits;
  server::LogOptions log;
  std::chrono::milliseconds drain_time = std::chrono::seconds(20);

  // A server's.
  std::optional<std::filesystem::path> database;
  int running_jobs = 2;
  server::fleet::FleetOptions workers;

  // A worker's.
  std::string device = "auto";
  std::string target;
  std::optional<int> gpu;
  int slots = 0;  // one for each core
};

std::vector<SettingFlag> setting_flags(Daemon daemon);

// A flag wins over --set, that over the environment, and that over the file of --config or
// TCTUNE_CONFIG. It opens no file that they name but a target's. Throws InputError.
Configuration configure(const Arguments& arguments, Daemon daemon);

// The tokens file alone, which may be named in a server's configuration or in a worker's.
std::optional<std::filesystem::path> configured_tokens(const Arguments& arguments);

}  // namespace tctune::cli
