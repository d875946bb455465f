#pragma once

#include <limits>
#include <span>
#include <vector>

#include "codegen/lang/program.h"

// Interval arithmetic over expressions.
namespace tctune::lang {

// Holds every value of every scalar type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

// Both ends are included.
struct Interval {
  Number low = 0;
  Number high = 0;

  bool empty() const { return low > high; }
  bool is_point() const { return low == high; }
  Number count() const { return high - low + 1; }
  bool contains(Number value) const { return low <= value && value <= high; }
  bool contains(const Interval& other) const { return low <= other.low && other.high <= high; }
};

Interval intersect(const Interval& left, const Interval& right);
Interval hull(const Interval& left, const Interval& right);

// An interval for each index of a statement.
using Box = std::vector<Interval>;

Interval range_of(ScalarType type);
Number number_of(const Node& constant);

// Overflow in index and size arithmetic of these types is an error, so intervals take it as exact.
// The other integer types come only from a cast, and wrap.
constexpr bool must_not_overflow(ScalarType type) {
  return type == ScalarType::kInt32 || type == ScalarType::kInt64;
}

// Holds every value that the node takes when its operands lie in theirs.
Interval interval_from_operands(const Node& node, std::span<const Interval> operands,
                                const Box& box);

// Holds every value that the node takes over the box. A tensor may hold anything of its type.
Interval interval_of(const Node& node, const Box& box);

}  // namespace tctune::lang
