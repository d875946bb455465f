#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>

#include "codegen/lang/program.h"
#include "tctune/v1/child.pb.h"
#include "tuner/process/pool.h"

namespace tctune::measure {

// A problem's test inputs, expected values and tolerances, as a ReferenceLayout places them.
struct SharedReference {
  std::string key;
  uint64_t id = 0;
  size_t size = 0;
  process::Descriptor memory;
};

// What a Halide child may take, beyond an allowance for the size of its problem.
struct HalideLimits {
  std::chrono::milliseconds time = std::chrono::minutes(5);
  int64_t memory_bytes = int64_t{4} << 30;
};

// The references of the last few problems, each computed once in a Halide child. Thread-safe.
class ReferenceCache {
 public:
  explicit ReferenceCache(const std::filesystem::path& child_program,
                          const HalideLimits& limits = {});

  // `program` is what `problem` gives, or what separate_stages() makes of that and `separated`.
  // Throws InputError if it is too large for this machine, std::runtime_error if Halide fails, and
  // CancelledError.
  std::shared_ptr<const SharedReference> get(const v1::Problem& problem,
                                             const lang::Program& program,
                                             const std::stop_token& stop,
                                             std::span<const v1::ResultHint> separated = {});

 private:
  std::shared_ptr<const SharedReference> make(const v1::Problem& problem,
                                              const lang::Program& program,
                                              const std::stop_token& stop,
                                              std::span<const v1::ResultHint> separated);
  // These need the mutex.
  std::shared_ptr<const SharedReference> find(const std::string& key);
  size_t bytes_under_way() const;
  bool can_start(const std::string& key, size_t size) const;
  void make_room();

  const HalideLimits limits_;
  process::Pool halide_;
  std::mutex mutex_;
  std::condition_variable_any made_;
  std::map<std::string, size_t>
      making_;  // the size of each reference that is under way, by its key
  std::list<std::shared_ptr<const SharedReference>> entries_;  // the latest used first
  std::atomic<uint64_t> last_id_ = 0;
};

// Has a Halide child work on `program` in shared memory, within limits that suit its size.
void perform_on_cpu(process::Child& child, const v1::ChildRequest& request,
                    const lang::Program& program, const process::Descriptor& memory,
                    const std::stop_token& stop, const HalideLimits& limits = {});

}  // namespace tctune::measure
