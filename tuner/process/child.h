#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/process/descriptor.h"

// The parent's side of a child process. tuner/process/serve.h is the child's.
namespace tctune::process {

// The child ended during a call. The message says how, with the tail of what it printed, and
// follows a subject: "was killed by signal 9".
class ChildCrash : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The child outlasted its deadline, and has been killed. The message follows a subject too.
class ChildTimeout : public ChildCrash {
 public:
  using ChildCrash::ChildCrash;
};

struct Command {
  std::filesystem::path program;
  std::vector<std::string> arguments;
};

using Deadline = std::optional<std::chrono::milliseconds>;

// Where a child finds its end of the socket.
inline constexpr int kChildSocket = 3;

// A process that answers requests one at a time. It has its own process group, so a terminal's
// Ctrl-C reaches only the parent. Destruction kills the group.
class Child {
 public:
  // Throws std::system_error if the program cannot be started.
  explicit Child(const Command& command);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Returns the reply. Throws ChildCrash, ChildTimeout or CancelledError, and the child is then
  // gone.
  std::string call(std::string_view request, std::span<const int> descriptors, Deadline deadline,
                   const std::stop_token& stop);

  // False once it has been killed, or has ended between calls.
  bool usable() const;

  void kill();

 private:
  std::string describe_end() const;

  pid_t id_ = -1;
  int status_ = 0;  // from waitpid, once id_ is -1
  Descriptor socket_;
  Descriptor output_;  // what it prints
};

// The folder of the running program.
std::filesystem::path program_directory();

// The cores that this process may use, by its affinity and its control group's quota.
int core_count();

}  // namespace tctune::process
