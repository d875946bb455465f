#include "tuner/measure/reference_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>

#include "proto/error.h"
#include "tuner/measure/layout.h"
#include "tuner/measure/work.h"
#include "tuner/process/memory.h"
#include "tuner/process/task.h"

namespace tctune::measure {
namespace {

// More than one, so that a program on which Halide hangs does not hold up the others.
constexpr int kMostChildren = 4;
constexpr size_t kMostEntries = 4;

size_t most_cached_bytes() { return process::memory_limit() / 4; }

// Room for temporaries, and for copies of operands that are widened and packed.
int64_t working_bytes(const lang::Program& program) {
  constexpr double kBytesPerElement = 32;
  double bytes = 0;
  for (const lang::Tensor& tensor : program.tensors) {
    bytes += kBytesPerElement * static_cast<double>(element_count(tensor.shape));
  }
  return static_cast<int64_t>(std::min(bytes, static_cast<double>(process::memory_limit())));
}

}  // namespace

ReferenceCache::ReferenceCache(const std::filesystem::path& child_program,
                               const HalideLimits& limits)
    : limits_(limits), halide_(process::child_command(child_program, "halide"), kMostChildren) {}

std::shared_ptr<const SharedReference> ReferenceCache::get(
    const v1::Problem& problem, const lang::Program& program, const std::stop_token& stop,
    std::span<const v1::ResultHint> separated) {
  const size_t size = ReferenceLayout(program).size();
  std::unique_lock lock(mutex_);
  std::shared_ptr<const SharedReference> reference;
  if (!made_.wait(lock, stop, [&] {
        reference = find(program.key);
        return reference || can_start(program.key, size);
      })) {
    throw CancelledError();
  }
  if (reference) return reference;

  making_[program.key] = size;
  make_room();
  lock.unlock();
  std::exception_ptr failure;
  try {
    reference = make(problem, program, stop, separated);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  making_.erase(program.key);
  made_.notify_all();
  if (failure) std::rethrow_exception(failure);
  entries_.push_front(reference);
  return reference;
}

std::shared_ptr<const SharedReference> ReferenceCache::make(
    const v1::Problem& problem, const lang::Program& program, const std::stop_token& stop,
    std::span<const v1::ResultHint> separated) {
  const size_t size = ReferenceLayout(program).size();
  const process::Pool::Lease child = halide_.acquire(stop);
  auto reference = std::make_shared<SharedReference>(
      SharedReference{program.key, ++last_id_, size, process::create_shared_memory(size)});
  v1::ChildRequest request;
  *request.mutable_build_reference() = problem;
  request.mutable_separated()->Assign(separated.begin(), separated.end());
  perform_on_cpu(*child, request, program, reference->memory, stop, limits_);
  return reference;
}

std::shared_ptr<const SharedReference> ReferenceCache::find(const std::string& key) {
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const auto& entry) { return entry->key == key; });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return entries_.front();
}

size_t ReferenceCache::bytes_under_way() const {
  size_t bytes = 0;
  for (const auto& [key, size] : making_) bytes += size;
  return bytes;
}

// Large references take turns, since each may need much of the machine's memory.
bool ReferenceCache::can_start(const std::string& key, size_t size) const {
  return making_.empty() ||
         (!making_.contains(key) && bytes_under_way() + size <= most_cached_bytes());
}

void ReferenceCache::make_room() {
  const size_t most_bytes = most_cached_bytes();
  size_t size = bytes_under_way();
  for (const auto& entry : entries_) size += entry->size;
  while (!entries_.empty() &&
         (entries_.size() + making_.size() > kMostEntries || size > most_bytes)) {
    size -= entries_.back()->size;
    entries_.pop_back();
  }
}

void perform_on_cpu(process::Child& child, const v1::ChildRequest& request,
                    const lang::Program& program, const process::Descriptor& memory,
                    const std::stop_token& stop, const HalideLimits& limits) {
  // Far beyond what Halide needs to compile, and to run even without a schedule.
  const double seconds = 2.0 * program.statements.size() + count_iterations(program) / 1e6;
  const std::chrono::seconds allowance(static_cast<int64_t>(std::min(seconds, 1e7)));
  child.limit_memory(limits.memory_bytes + working_bytes(program));
  try {
    process::perform(child, request, std::array{memory.get()}, limits.time + allowance, stop);
  } catch (const process::ChildCrash& crash) {
    throw std::runtime_error(fmt::format("the CPU reference {}", crash.what()));
  }
}

}  // namespace tctune::measure
