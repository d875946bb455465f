#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <memory>
#include <mutex>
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

// The references of the last few problems, each computed once in a Halide child. Thread-safe.
class ReferenceCache {
 public:
  explicit ReferenceCache(const std::filesystem::path& child_program);

  // `program` is what `problem` gives. Throws InputError if it is too large for this machine,
  // std::runtime_error if Halide fails, and CancelledError.
  std::shared_ptr<const SharedReference> get(const v1::Problem& problem,
                                             const lang::Program& program,
                                             const std::stop_token& stop);

 private:
  std::shared_ptr<const SharedReference> find(const std::string& key);
  void make_room(size_t size);

  process::Pool halide_;  // of one child, whose lease also keeps a reference from being made twice
  std::mutex mutex_;
  std::list<std::shared_ptr<const SharedReference>> entries_;  // the latest used first
  uint64_t last_id_ = 0;
};

// Has a Halide child work on `program` in shared memory, within a deadline that suits its size.
void perform_on_cpu(process::Child& child, const v1::ChildRequest& request,
                    const lang::Program& program, const process::Descriptor& memory,
                    const std::stop_token& stop);

}  // namespace tctune::measure
