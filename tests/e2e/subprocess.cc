#include "tests/e2e/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <regex>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace tctune::testing {
namespace {

constexpr std::chrono::minutes kPatience(8);

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) {
    if (!value.empty()) entries.emplace_back(name).append("=").append(value);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1, nullptr);
  for (size_t index = 0; index < texts.size(); ++index) pointers[index] = texts[index].data();
  return pointers;
}

// The end to read, then the end to write.
std::array<int, 2> open_stream(bool terminal) {
  std::array<int, 2> ends{};
  const int failed =
      terminal ? openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr) : pipe(ends.data());
  if (failed != 0) throw std::system_error(errno, std::generic_category(), "cannot open a stream");
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  return ends;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Finished& finished) {
  return stream << "status " << finished.status << "\n--- output\n"
                << finished.output << "--- errors\n"
                << finished.errors;
}

Subprocess::Subprocess(const Command& command) {
  const std::array<int, 2> output = open_stream(false);
  const std::array<int, 2> errors = open_stream(command.errors_to_terminal);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors[1], STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<std::string> words = command.words;
  std::vector<std::string> environment = environment_with(command.environment);
  const int error = posix_spawnp(&pid_, words.front().c_str(), &actions, &attributes,
                                 pointers_to(words).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(output[1]);
  close(errors[1]);
  streams_ = {output[0], errors[0]};
  if (error != 0) throw std::system_error(error, std::generic_category(), words.front());
}

Subprocess::~Subprocess() {
  if (pid_ != 0) {
    send(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  for (const int stream : streams_) {
    if (stream >= 0) close(stream);
  }
}

bool Subprocess::read_until(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!done()) {
    if (streams_[0] < 0 && streams_[1] < 0) return false;
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("gave up waiting; it printed:\n" + seen_.output + seen_.errors);
    }
    std::array<pollfd, 2> watched = {{{streams_[0], POLLIN}, {streams_[1], POLLIN}}};
    poll(watched.data(), watched.size(), /*timeout=*/1000);
    for (size_t index = 0; index < watched.size(); ++index) {
      if (watched[index].revents == 0) continue;
      std::array<char, 1 << 16> buffer;
      const ssize_t count = read(streams_[index], buffer.data(), buffer.size());
      if (count > 0) {
        (index == 0 ? seen_.output : seen_.errors).append(buffer.data(), count);
      } else {
        close(std::exchange(streams_[index], -1));
      }
    }
  }
  return true;
}

std::string Subprocess::await(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  std::smatch match;
  if (!read_until([&] { return std::regex_search(text, match, expression); })) {
    throw std::runtime_error("it ended without printing " + pattern + ":\n" + seen_.output +
                             seen_.errors);
  }
  return match[1];
}

std::string Subprocess::await_output(const std::string& pattern) {
  return await(seen_.output, pattern);
}

std::string Subprocess::await_errors(const std::string& pattern) {
  return await(seen_.errors, pattern);
}

void Subprocess::send(int signal) const {
  if (pid_ != 0) killpg(pid_, signal);
}

Finished Subprocess::wait() {
  read_until([] { return false; });
  int status = 0;
  if (pid_ == 0 || waitpid(std::exchange(pid_, 0), &status, 0) < 0) {
    throw std::logic_error("the program has already been waited for");
  }
  seen_.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  return seen_;
}

}  // namespace tctune::testing
