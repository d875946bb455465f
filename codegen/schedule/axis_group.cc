#include "codegen/schedule/axis_group.h"

#include "codegen/ir/access.h"
#include "codegen/ir/index.h"
#include "codegen/ir/simplify.h"

namespace tctune::codegen {
namespace {

using ir::Expression;

Expression with_offsets(const Expression& expression) {
  return ir::replace(expression, [](const Expression& node) -> Expression {
    if (!node->has_load) return node;
    if (node->op != ir::Op::kLoad || node->buffer->space != ir::Space::kGlobal) return {};
    return ir::load(node->buffer, {with_offsets(ir::offset_of(node))});
  });
}

}  // namespace

AxisGroup::AxisGroup(const std::string& name, const ir::Expressions& axes)
    : flat_(ir::variable(name, volume_of(axes))), extent_(volume_of(axes)) {
  std::vector<int64_t> extents;
  for (const Expression& axis : axes) extents.push_back(ir::extent_of(axis));
  const ir::Expressions values = ir::coordinates_of(flat_, extents);
  for (size_t position = 0; position < axes.size(); ++position) {
    coordinates_.emplace_back(axes[position], values[position]);
  }
}

Expression flattened(const Expression& expression, const std::vector<AxisGroup>& groups) {
  ir::Substitution coordinates;
  for (const AxisGroup& group : groups) {
    coordinates.insert(coordinates.end(), group.coordinates().begin(), group.coordinates().end());
  }
  return ir::substitute(with_offsets(ir::simplify(expression)), coordinates);
}

Step flattened(const Step& step, const std::vector<AxisGroup>& groups) {
  return map_step(step, [&](const Expression& part) { return flattened(part, groups); });
}

Expression largest_access(const ir::Expressions& accesses, const ir::Expressions& axes) {
  Expression largest;
  for (const Expression& access : accesses) {
    if (!ir::uses_any(access, axes)) continue;
    if (!largest || access->buffer->bytes() > largest->buffer->bytes()) largest = access;
  }
  return largest;
}

int64_t vector_width_along(const Expression& access, const AxisGroup& group) {
  return ir::vector_width_along(flattened(access, {group}), group.flat(),
                                ir::kWidestAccessBytes / byte_size(access->type));
}

}  // namespace tctune::codegen
