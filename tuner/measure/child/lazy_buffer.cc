#include "tuner/measure/child/lazy_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace tctune::measure {

int Patterns::tile(uint64_t pattern) {
  if (!tiles_.contains(pattern)) {
    process::Descriptor file = process::create_shared_memory(kTileBytes);
    const process::Mapping mapping(file.get(), process::Access::kWrite);
    std::fill_n(reinterpret_cast<uint64_t*>(mapping.bytes().data()), kTileBytes / sizeof pattern,
                pattern);
    tiles_[pattern] = std::move(file);
  }
  return tiles_[pattern].get();
}

void LazyBuffer::fill(int tile) {
  const size_t size = mapping_.bytes().size();
  for (size_t at = 0; at < size; at += Patterns::kTileBytes) {
    place(at, tile, {0, std::min(Patterns::kTileBytes, size - at)});
  }
}

void LazyBuffer::start_with(int file, const Extent& extent) {
  const size_t tail = extent.size % process::kPageAlignment;
  const size_t whole = extent.size - tail;
  if (whole > 0) place(0, file, {extent.offset, whole});
  process::checked(pread(file, bytes().data() + whole, tail, extent.offset + whole),
                   "read the reference");
}

void LazyBuffer::discard_writes() {
  process::checked(madvise(mapping_.bytes().data(), mapping_.bytes().size(), MADV_DONTNEED),
                   "discard pages");
}

std::vector<Extent> LazyBuffer::touched() const {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr uint64_t kBackedByFile = uint64_t{1} << 61;
  const size_t page = sysconf(_SC_PAGESIZE);
  std::vector<uint64_t> entries((size_ + page - 1) / page);
  const ssize_t length = std::span(entries).size_bytes();
  const off_t start = reinterpret_cast<uintptr_t>(bytes().data()) / page * sizeof(uint64_t);
  const process::Descriptor page_map(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  // Some sandboxes have no page map. Scanning everything is slower, and just as right.
  if (pread(page_map.get(), entries.data(), length, start) != length) return {{0, size_}};

  std::vector<Extent> runs;
  for (size_t i = 0; i < entries.size(); ++i) {
    if ((entries[i] & kPresentOrSwapped) == 0 || (entries[i] & kBackedByFile) != 0) continue;
    const size_t at = i * page;
    if (runs.empty() || runs.back().offset + runs.back().size != at) runs.push_back({at, 0});
    runs.back().size += std::min(page, size_ - at);
  }
  if (runs.empty()) return {{0, size_}};  // or one that reports nothing
  return runs;
}

void LazyBuffer::place(size_t at, int file, const Extent& extent) {
  if (mmap(mapping_.bytes().data() + at, extent.size, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file,
           static_cast<off_t>(extent.offset)) == MAP_FAILED) {
    process::checked(-1, "map memory");
  }
}

}  // namespace tctune::measure
