#pragma once

#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "codegen/runtime/kernel.h"

namespace tctune::runtime {

// A kernel's own scratch memory. Streams run at the same time, so each gets a buffer to itself.
class ScratchPool {
 public:
  // Until it ends, no other thread can queue launches between the holder's.
  struct Lease {
    std::unique_lock<std::mutex> lock;
    Workspace workspace;
  };

  ScratchPool(const Driver& driver, size_t bytes) : driver_(driver), bytes_(bytes) {}

  // Allocates in the current context when `stream` is new.
  Lease lease(Stream stream);

 private:
  const Driver& driver_;
  size_t bytes_;
  std::mutex mutex_;
  std::map<std::pair<Stream, std::thread::id>, DeviceMemory> buffers_;
};

}  // namespace tctune::runtime
