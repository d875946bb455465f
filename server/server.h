#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/access/options.h"
#include "server/limits.h"

namespace grpc {
class Channel;
}

namespace tctune::server {

namespace fleet {
class Fleet;
}
struct Route;

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:50051";

struct ServerOptions {
  // Created when first needed, with its parent folders.
  std::filesystem::path database;
  // HOST:PORT, or PORT or :PORT on loopback. Port 0 takes a free one.
  //
  // Without it the server is private: only channel(), `socket` and `http` reach it, it opens the
  // database when a call first needs it, and it never resumes an abandoned job.
  std::optional<std::string> listen;
  // Where a private server makes a Unix socket, for another process.
  std::optional<std::filesystem::path> socket;
  // How many jobs run at once. The others wait.
  int running_jobs = 2;
  // Where to serve the dashboard, the JSON API, the probes and the metrics, as in `listen`.
  std::optional<std::string> http;
  // For both addresses.
  AccessOptions access;
  // A private server takes them lifted().
  Limits limits;
  // From fleet::make_fleet, or null for a server that uses its own devices.
  std::shared_ptr<fleet::Fleet> fleet;
};

// The gRPC services and the HTTP listener, behind one gate. Thread-safe. It installs no signal
// handler.
class Server {
 public:
  // Starts serving. Throws InputError for an address that is malformed or too exposed, for bad
  // credentials or, when listening, for a database that is refused; and std::runtime_error if an
  // address cannot be bound.
  explicit Server(const ServerOptions& options);
  ~Server();  // shuts down
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // HOST:PORT with the port that was bound, or unix:PATH. Empty if only channel() reaches it.
  const std::string& address() const;
  // Likewise for HTTP. Empty if there is none.
  const std::string& http_address() const;
  const std::vector<Route>& http_routes() const;

  // A channel inside this process, with no limit on the size of an answer.
  std::shared_ptr<grpc::Channel> channel();

  // Stops being ready and takes no new job, lets the trials and calls in progress end for up to
  // `time`, and shuts down. A shut_down() from another thread cuts it short.
  void drain(std::chrono::milliseconds time);

  // Stops calls and jobs, well within a second. Every finished trial is already stored. A private
  // server's jobs end as cancelled, and a listening one's are left for the next to resume.
  void shut_down();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tctune::server
