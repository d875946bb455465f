#pragma once

#include "codegen/schedule/stage.h"

namespace tctune::codegen {

// Axes walked as one, in row-major order. Where a tensor lays them out in that order, its offsets
// simplify to the flat index and need no division.
class AxisGroup {
 public:
  AxisGroup() = default;
  AxisGroup(const std::string& name, const ir::Expressions& axes);

  const ir::Expression& flat() const { return flat_; }
  int64_t extent() const { return extent_; }
  // Each axis as a function of the flat index.
  const ir::Substitution& coordinates() const { return coordinates_; }

 private:
  ir::Expression flat_ = 0;
  int64_t extent_ = 1;
  ir::Substitution coordinates_;
};

// Rewrites an expression over the groups' flat indices, with one offset for each global load.
// Clamps that an enclosing select makes needless are dropped, so a guarded read must from then on
// stay under its select.
ir::Expression flattened(const ir::Expression& expression, const std::vector<AxisGroup>& groups);
Step flattened(const Step& step, const std::vector<AxisGroup>& groups);

// The access to the largest buffer among those that use one of `axes`; or nothing.
ir::Expression largest_access(const ir::Expressions& accesses, const ir::Expressions& axes);

// The widest vector along a group that serves `access`, which is not yet flattened.
int64_t vector_width_along(const ir::Expression& access, const AxisGroup& group);

}  // namespace tctune::codegen
