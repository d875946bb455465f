#include "tuner/process/pool.h"

#include "proto/error.h"

namespace tctune::process {

Pool::Lease Pool::acquire(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  released_.wait(lock, stop, [&] { return leased_ < size_; });
  if (stop.stop_requested()) throw CancelledError();
  std::unique_ptr<Child> child;
  while (!child && !idle_.empty()) {
    if (idle_.back()->usable()) child = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!child) child = std::make_unique<Child>(command_);
  ++leased_;
  return {*this, std::move(child)};
}

void Pool::release(std::unique_ptr<Child> child) {
  const std::lock_guard lock(mutex_);
  if (child->usable()) idle_.push_back(std::move(child));
  --leased_;
  // Waking only one could wake a waiter that is being cancelled.
  released_.notify_all();
}

}  // namespace tctune::process
