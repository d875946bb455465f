#include "client/cli/interrupt.h"

#include <semaphore.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "client/cli/arguments.h"

namespace tctune::cli {
namespace {

// A handler may do little more than post to this. Blocking the signals for sigwait would be
// simpler, but child processes would inherit the mask.
sem_t signals_received;

void on_signal(int /*number*/) {
  const int saved = errno;
  sem_post(&signals_received);
  errno = saved;
}

void wait_for_signal() {
  while (sem_wait(&signals_received) != 0) {
  }
}

void relay_signals(const std::stop_source& source) {
  wait_for_signal();
  // `timeout` and process supervisors send one request twice in quick succession.
  const auto insistent_from = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  source.request_stop();
  do {
    wait_for_signal();
  } while (std::chrono::steady_clock::now() < insistent_from);
  std::_Exit(static_cast<int>(ExitStatus::kFailed));
}

std::stop_token install_handlers() {
  sem_init(&signals_received, 0, 0);
  const std::stop_source source;
  std::thread(relay_signals, source).detach();
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // respects nohup
  return source.get_token();
}

}  // namespace

std::stop_token catch_interrupts() {
  static const std::stop_token token = install_handlers();
  return token;
}

}  // namespace tctune::cli
