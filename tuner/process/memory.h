#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "tuner/process/descriptor.h"

// Memory for tensors, which processes share instead of sending.
namespace tctune::process {

// A file in memory that reads as zeros. Only the pages that are touched take room.
Descriptor create_shared_memory(size_t size);

// The memory that this process may hope to use: the machine's, or its control group's limit.
int64_t memory_limit();

enum class Access : uint8_t {
  kRead,
  kWrite,
};

// Owns a range of pages. It may outlive the descriptor that it was made from.
class Mapping {
 public:
  Mapping() = default;
  // The whole of a file, shared with every process that maps it.
  Mapping(int descriptor, Access access);
  // Private zeros, which cost nothing until they are touched.
  explicit Mapping(size_t size);

  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

// A multiple of the page size on every machine that runs CUDA.
inline constexpr size_t kPageAlignment = size_t{64} << 10;

constexpr size_t align_to_page(size_t size) {
  return (size + kPageAlignment - 1) / kPageAlignment * kPageAlignment;
}

}  // namespace tctune::process
