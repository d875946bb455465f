#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "codegen/lang/program.h"
#include "tctune/v1/bundle.pb.h"
#include "tuner/reference/inputs.h"

// Where tensors lie in the shared memory between two processes. Both work it out for themselves.
namespace tctune::measure {

struct Extent {
  size_t offset = 0;
  size_t size = 0;

  std::span<std::byte> within(std::span<std::byte> memory) const {
    return memory.subspan(offset, size);
  }
};

// Extents one after another, each starting on a page.
class Layout {
 public:
  // One for each tensor, and empty for scratch or a temporary.
  static Layout of_arguments(const v1::Manifest& manifest);
  static Layout of_arguments(const lang::Program& program);

  // Throws InfeasibleError once the total is more than this machine's memory.
  void append(size_t size);

  const Extent& operator[](size_t position) const { return extents_[position]; }
  size_t size() const { return size_; }

 private:
  std::vector<Extent> extents_;
  size_t size_ = 0;
};

// For each pass, the values and the tolerances of each of a program's tensors.
class ReferenceLayout {
 public:
  explicit ReferenceLayout(const lang::Program& program);

  const Extent& values(reference::Pass pass, int tensor) const {
    return layout_[position(pass, tensor)];
  }
  const Extent& tolerances(reference::Pass pass, int tensor) const {
    return layout_[position(pass, tensor) + 1];
  }
  size_t size() const { return layout_.size(); }

 private:
  size_t position(reference::Pass pass, int tensor) const {
    return 2 * (static_cast<size_t>(pass) * tensors_ + tensor);
  }

  size_t tensors_;
  Layout layout_;
};

}  // namespace tctune::measure
