#include "tuner/measure/layout.h"

#include <fmt/format.h>

#include "proto/error.h"
#include "tuner/measure/manifest.h"
#include "tuner/process/memory.h"
#include "tuner/reference/compare.h"

namespace tctune::measure {

Layout Layout::of_arguments(const v1::Manifest& manifest) {
  Layout layout;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    layout.append(is_scratch(tensor) ? 0 : bytes_of(tensor));
  }
  return layout;
}

Layout Layout::of_arguments(const lang::Program& program) {
  Layout layout;
  for (const lang::Tensor& tensor : program.tensors) {
    layout.append(tensor.role == lang::Role::kTemporary ? 0 : reference::value_bytes(tensor));
  }
  return layout;
}

void Layout::append(size_t size) {
  static const auto limit = static_cast<size_t>(process::memory_limit());
  extents_.push_back({size_, size});
  size_ += process::align_to_page(size);
  if (size_ <= limit) return;
  constexpr double kGibibyte = 1 << 30;
  throw InfeasibleError(
      fmt::format("these tensors need at least {:.1f} GiB of host memory, and there is {:.1f} GiB",
                  size_ / kGibibyte, limit / kGibibyte));
}

ReferenceLayout::ReferenceLayout(const lang::Program& program) : tensors_(program.tensors.size()) {
  for (size_t pass = 0; pass < reference::kPasses.size(); ++pass) {
    for (const lang::Tensor& tensor : program.tensors) {
      layout_.append(reference::value_bytes(tensor));
      layout_.append(reference::tolerance_bytes(tensor));
    }
  }
}

}  // namespace tctune::measure
