#include "tests/support/processes.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

namespace tctune::testing {
namespace {

struct Status {
  char state = 'X';
  pid_t parent = 0;
};

Status status_of(pid_t process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line);
  Status status;
  // The name before these fields may hold anything.
  std::istringstream(line.substr(line.rfind(')') + 1)) >> status.state >> status.parent;
  return status;
}

}  // namespace

std::vector<pid_t> find_children(std::string_view role) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t process = std::atoi(entry.path().filename().c_str());
    if (process == 0 || status_of(process).parent != getpid()) continue;
    std::ifstream words(entry.path() / "cmdline");
    std::string word;
    std::getline(words, word, '\0');
    if (std::getline(words, word, '\0') && word == role) children.push_back(process);
  }
  return children;
}

bool is_alive(pid_t process) {
  const char state = status_of(process).state;
  return state != 'X' && state != 'Z';
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

}  // namespace tctune::testing
