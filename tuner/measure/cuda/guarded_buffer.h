#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "codegen/runtime/context.h"

namespace tctune::measure::cuda {

// Device memory for one tensor, with a band of known bytes hard against each end. Copies use the
// legacy default stream, so they are ordered with every blocking stream.
class GuardedBuffer {
 public:
  // For an input. Its bands are NaN in every float type, so that a stray read spoils the result.
  GuardedBuffer(const runtime::Driver& driver, std::span<const std::byte> contents);
  // For what kernels write. Its bands are noise made from `seed`, so that a kernel that runs past
  // two buffers together cannot copy one band onto an equal one.
  GuardedBuffer(const runtime::Driver& driver, size_t bytes, uint32_t seed);

  runtime::DeviceAddress address() const;
  size_t size() const { return size_; }

  void fill(std::byte value, runtime::Stream stream) const;
  void download(std::span<std::byte> destination) const;

  // Offsets from the tensor's start: of a changed byte in a band, and of one that differs from
  // `expected`.
  std::optional<int64_t> find_overrun() const;
  std::optional<int64_t> find_change(std::span<const std::byte> expected) const;

 private:
  GuardedBuffer(const runtime::Driver& driver, size_t bytes, std::vector<std::byte> band);
  void upload(int64_t offset, std::span<const std::byte> bytes) const;
  std::optional<int64_t> compare(int64_t offset, std::span<const std::byte> expected) const;

  const runtime::Driver& driver_;
  size_t size_;
  std::vector<std::byte> band_;
  runtime::DeviceMemory memory_;
};

}  // namespace tctune::measure::cuda
