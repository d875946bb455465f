#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "db/database.h"
#include "server/devices.h"
#include "tuner/compile/compiler.h"

namespace tctune::server {

// The database, compiler and devices that calls and jobs share. None of them is opened before it is
// needed, so a request that is refused leaves nothing behind. Thread-safe.
class Workshop {
 public:
  Workshop(std::filesystem::path database, std::shared_ptr<compile::Compiler> compiler,
           DeviceOpener open_device);

  // Both throw as db::Database's constructor does. The second gives null instead of making a file.
  db::Database& database();
  db::Database* existing_database();
  const std::filesystem::path& database_path() const { return database_path_; }

  compile::Compiler& compiler() { return *compiler_; }
  Devices& devices() { return devices_; }

 private:
  const std::filesystem::path database_path_;
  std::mutex database_mutex_;
  std::optional<db::Database> database_;
  const std::shared_ptr<compile::Compiler> compiler_;
  Devices devices_;
};

// The versions that are fixed when tctune is built, which are all but NVRTC's.
v1::Versions built_versions();

}  // namespace tctune::server
