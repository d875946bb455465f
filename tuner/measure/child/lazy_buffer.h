#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "tuner/measure/layout.h"
#include "tuner/process/memory.h"

namespace tctune::measure {

// Short files that each repeat one 8-byte pattern, made when they are first asked for.
class Patterns {
 public:
  static constexpr size_t kTileBytes = size_t{1} << 20;

  int tile(uint64_t pattern);

 private:
  std::map<uint64_t, process::Descriptor> tiles_;
};

// A buffer whose cost follows the pages that are touched, not its size. Its contents are files
// mapped copy-on-write, and the system's record of the copies tells what was written.
class LazyBuffer {
 public:
  LazyBuffer() = default;
  explicit LazyBuffer(size_t size) : size_(size), mapping_(process::align_to_page(size)) {}

  std::span<std::byte> bytes() const { return mapping_.bytes().first(size_); }

  // Repeats a tile of Patterns over the whole buffer.
  void fill(int tile);

  // Starts the buffer with an extent of a file.
  void start_with(int file, const Extent& extent);

  // Goes back to what fill() left.
  void discard_writes();

  // In order, the runs of pages that may differ from what fill() left.
  std::vector<Extent> touched() const;

 private:
  void place(size_t at, int file, const Extent& extent);

  size_t size_ = 0;
  process::Mapping mapping_;
};

}  // namespace tctune::measure
