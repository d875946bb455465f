#pragma once

#include <compare>
#include <vector>

#include "codegen/lang/builder.h"
#include "codegen/lang/intervals.h"

namespace tctune::lang {

// The condition of a ?:, and what it is in one of the branches.
struct Guard {
  const Node* condition = nullptr;
  bool holds = true;

  auto operator<=>(const Guard& other) const = default;
};

// What the guards around a subscript say of it. It reads no tensor, and a Builder made it.
class Premises {
 public:
  // The integer `low` is at least `gap` below `high`.
  struct Order {
    const Node* low;
    const Node* high;
    int gap;
  };

  Premises(const std::vector<Guard>& guards, const Node& subscript);

  const std::vector<Order>& orders() const { return orders_; }
  // Those of the subscript, and of the guards that can be decided from indices alone.
  IndexSet indices() const { return indices_; }
  // A bound on the steps that values_in() takes.
  int64_t cost() const { return cost_; }

  // Holds every value that the subscript takes in the box where it is evaluated, and may be empty.
  Interval values_in(const Box& box) const;

 private:
  void add(const Node& condition, bool holds);
  Interval narrowed(const Node& node, const Box& box) const;

  const Node& subscript_;
  std::vector<Guard> tests_;
  std::vector<Order> orders_;
  IndexSet indices_;
  int64_t cost_;
};

}  // namespace tctune::lang
