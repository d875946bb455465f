#include "tuner/measure/reference_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tuner/measure/layout.h"
#include "tuner/measure/work.h"
#include "tuner/process/memory.h"
#include "tuner/process/task.h"

namespace tctune::measure {

ReferenceCache::ReferenceCache(const std::filesystem::path& child_program)
    : halide_(process::child_command(child_program, "halide"), 1) {}

std::shared_ptr<const SharedReference> ReferenceCache::get(const v1::Problem& problem,
                                                           const lang::Program& program,
                                                           const std::stop_token& stop) {
  if (auto found = find(program.key)) return found;
  const size_t size = ReferenceLayout(program).size();
  const process::Pool::Lease child = halide_.acquire(stop);
  if (auto found = find(program.key)) return found;

  make_room(size);
  auto reference = std::make_shared<SharedReference>(
      SharedReference{program.key, ++last_id_, size, process::create_shared_memory(size)});
  v1::ChildRequest request;
  *request.mutable_build_reference() = problem;
  perform_on_cpu(*child, request, program, reference->memory, stop);
  const std::lock_guard lock(mutex_);
  entries_.push_front(reference);
  return reference;
}

std::shared_ptr<const SharedReference> ReferenceCache::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const auto& entry) { return entry->key == key; });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return entries_.front();
}

void ReferenceCache::make_room(size_t size) {
  constexpr size_t kMostEntries = 4;
  const size_t most_bytes = process::memory_limit() / 4;
  const std::lock_guard lock(mutex_);
  for (const auto& entry : entries_) size += entry->size;
  while (!entries_.empty() && (entries_.size() >= kMostEntries || size > most_bytes)) {
    size -= entries_.back()->size;
    entries_.pop_back();
  }
}

void perform_on_cpu(process::Child& child, const v1::ChildRequest& request,
                    const lang::Program& program, const process::Descriptor& memory,
                    const std::stop_token& stop) {
  // Far beyond what Halide needs to compile, and to run even without a schedule.
  const double seconds = 300 + 10.0 * program.statements.size() + count_iterations(program) / 1e6;
  const std::chrono::seconds deadline(static_cast<int64_t>(std::min(seconds, 1e7)));
  try {
    process::perform(child, request, std::array{memory.get()}, deadline, stop);
  } catch (const process::ChildCrash& crash) {
    throw std::runtime_error(fmt::format("the CPU reference {}", crash.what()));
  }
}

}  // namespace tctune::measure
