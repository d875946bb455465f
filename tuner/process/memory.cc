#include "tuner/process/memory.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace tctune::process {
namespace {

std::span<std::byte> map(size_t size, int protection, int flags, int descriptor) {
  if (size == 0) return {};
  void* start = mmap(nullptr, size, protection, flags | MAP_NORESERVE, descriptor, 0);
  if (start == MAP_FAILED) checked(-1, "map memory");
  return {static_cast<std::byte*>(start), size};
}

size_t file_size(int descriptor) {
  struct stat status {};
  checked(fstat(descriptor, &status), "find the size of shared memory");
  return status.st_size;
}

}  // namespace

Descriptor create_shared_memory(size_t size) {
  Descriptor file(checked(memfd_create("tctune", MFD_CLOEXEC), "create shared memory"));
  checked(ftruncate(file.get(), static_cast<off_t>(size)), "size shared memory");
  return file;
}

int64_t memory_limit() {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(path) >> bytes) limit = std::min(limit, bytes);
  }
  return limit;
}

Mapping::Mapping(int descriptor, Access access)
    : bytes_(map(file_size(descriptor),
                 access == Access::kRead ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
                 descriptor)) {}

Mapping::Mapping(size_t size)
    : bytes_(map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)) {}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace tctune::process
