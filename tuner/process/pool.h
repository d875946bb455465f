#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "tuner/process/child.h"

namespace tctune::process {

// Up to `size` children of one command, started on demand and replaced when they end. Any thread
// may borrow one. The pool must outlive its leases.
class Pool {
 public:
  // The sole use of a child, until the lease is destroyed.
  class Lease {
   public:
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { pool_.release(std::move(child_)); }

    Child& operator*() const { return *child_; }
    Child* operator->() const { return child_.get(); }

   private:
    friend class Pool;
    Lease(Pool& pool, std::unique_ptr<Child> child) : pool_(pool), child_(std::move(child)) {}

    Pool& pool_;
    std::unique_ptr<Child> child_;
  };

  Pool(Command command, int size) : command_(std::move(command)), size_(size) {}

  // Waits for a free child. Throws CancelledError.
  Lease acquire(const std::stop_token& stop);

  int size() const { return size_; }

 private:
  void release(std::unique_ptr<Child> child);

  const Command command_;
  const int size_;
  std::mutex mutex_;
  std::condition_variable_any released_;
  std::vector<std::unique_ptr<Child>> idle_;  // the warmest last
  int leased_ = 0;
};

}  // namespace tctune::process
