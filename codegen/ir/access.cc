#include "codegen/ir/access.h"

#include <numeric>

#include "codegen/ir/index.h"

namespace tctune::ir {

int64_t access_width(const Expression& load, const Expression& lane) {
  if (lane->op != Op::kVariable) return 1;
  const BufferInfo& buffer = *load->buffer;
  const Expression offset = offset_of(load);
  if (stride_of(offset, lane) != 1) return 1;
  int64_t width = std::gcd(extent_of(lane), kWidestAccessBytes / byte_size(buffer.type));
  // The rows of a shared buffer may still be padded, so a vector must not span two.
  if (buffer.space == Space::kShared) {
    if (stride_of(load->operands.back(), lane) != 1) return 1;
    width = std::gcd(width, buffer.shape.back());
  }
  return std::gcd(width, known_divisor(offset - lane));
}

int64_t vector_width_along(const Expression& load, const Expression& axis, int64_t most) {
  for (int64_t width = most; width > 1; width /= 2) {
    if (width > extent_of(axis)) continue;
    const Expression lane = variable("trial_lane", width);
    const Expression vector = variable("trial_vector", extent_of(axis) / width);
    if (access_width(substitute(load, {{axis, vector * width + lane}}), lane) == width)
      return width;
  }
  return 1;
}

int64_t typical_stride(const Expression& load, const Expression& axis) {
  if (!uses(load, axis)) return 0;
  const Expression offset = offset_of(load);
  const auto offset_at = [&](bool last) {
    return evaluate(offset, [&](const Expression& leaf) {
      if (!uses(leaf, axis)) return leaf->range.highest / 2;
      return last ? leaf->range.highest : 0;
    });
  };
  const int64_t distance = std::abs(offset_at(true) - offset_at(false));
  return std::max<int64_t>(1, divide_up(distance, axis->range.highest));
}

}  // namespace tctune::ir
