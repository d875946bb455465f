#pragma once

#include "codegen/lang/gradient/formula.h"

namespace tctune::lang::gradient {

// An index over begin:end, which are formulas of sizes. In a valid program it is never empty.
struct Range {
  Formula index;
  Formula begin;
  Formula end;
};

using Ranges = std::vector<Range>;

Formulas indices_of(const Ranges& ranges);
Ranges joined(Ranges first, const Ranges& second);

// Reasons about integer formulas, for all values of some indices and all sizes at which their
// ranges are not empty. What it proves is true, but it does not prove all that is true.
class Domain {
 public:
  explicit Domain(Ranges ranges = {}) : ranges_(std::move(ranges)) {}

  bool proves_at_most(const Formula& low, const Formula& high) const;
  bool proves_equal(const Formula& left, const Formula& right) const;
  // Whether 0 <= value < end.
  bool proves_inside(const Formula& value, const Formula& end) const;

  // Formulas of sizes that the value never passes. They are reached if no index occurs twice and
  // none is under a remainder.
  std::optional<Formula> lowest(const Formula& value) const { return bound(value, false); }
  std::optional<Formula> highest(const Formula& value) const { return bound(value, true); }

  // The same value and type, with integer arithmetic in normal form and settled conditions gone.
  Formula simplify(const Formula& formula) const;

 private:
  std::optional<Formula> bound(const Formula& value, bool upper) const;
  std::optional<Formula> bound_of_atom(const Formula& atom, bool upper) const;
  Formula simplify_integer(const Formula& formula) const;
  Formula simplify_division(const Formula& formula) const;
  Formula simplify_extremum(const Formula& formula) const;
  Formula simplify_comparison(const Formula& formula) const;

  Ranges ranges_;
};

}  // namespace tctune::lang::gradient
