#include "tuner/process/serve.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "tuner/process/channel.h"
#include "tuner/process/child.h"

namespace tctune::process {
namespace {

[[noreturn]] void end_with_descendants() {
  if (getpgrp() == getpid()) kill(0, SIGKILL);
  _exit(0);
}

// The socket closes when the parent process ends. PR_SET_PDEATHSIG would instead follow the thread
// that happened to start this child.
void watch_parent() {
  pollfd watched = {kChildSocket, POLLRDHUP, 0};
  while (poll(&watched, 1, -1) <= 0) {
  }
  end_with_descendants();
}

// A child is there to take faults: it leaves no core file, and it goes first when memory runs out.
void become_expendable() {
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::ofstream("/proc/self/oom_score_adj") << 500;
}

}  // namespace

bool has_parent() {
  struct stat status {};
  return fstat(kChildSocket, &status) == 0 && S_ISSOCK(status.st_mode);
}

void serve(const Handler& handler) {
  fcntl(kChildSocket, F_SETFD, FD_CLOEXEC);
  become_expendable();
  std::thread(watch_parent).detach();
  while (true) {
    std::string request;
    std::vector<Descriptor> descriptors;
    if (receive_frame(kChildSocket, request, descriptors) != Transfer::kDone) break;
    if (send_frame(kChildSocket, handler(request, descriptors), {}) != Transfer::kDone) break;
  }
  end_with_descendants();
}

}  // namespace tctune::process
