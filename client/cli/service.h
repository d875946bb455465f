#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "client/cli/arguments.h"
#include "client/cpp/client.h"
#include "server/server.h"

namespace tctune::cli {

// --db, else TCTUNE_DB, else tctune/tctune.db under the XDG data directory.
std::filesystem::path database_path(const Arguments& arguments);

// The service that a command talks to: the one that --server or TCTUNE_SERVER names, or else its
// own. A flag wins over either variable. Interrupts are caught from its construction on.
class Service {
 public:
  explicit Service(const Arguments& arguments);

  const client::Client* operator->() const { return &client_; }
  const std::stop_token& stop() const { return stop_; }
  bool is_remote() const { return address_.has_value(); }

 private:
  std::stop_token stop_;
  std::optional<std::string> address_;
  std::unique_ptr<server::Server> own_server_;
  client::Client client_;
};

}  // namespace tctune::cli
