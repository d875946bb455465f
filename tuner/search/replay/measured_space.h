#pragma once

#include <vector>

#include "tuner/search/exploration.h"
#include "tuner/search/replay/csv.h"

namespace tctune::search {

// A table as a space. Its columns are the choices, from left to right, and each offers the values
// that some row has after the earlier answers. The middle one is preferred, whatever its time.
class MeasuredSpace {
 public:
  explicit MeasuredSpace(Table table);

  const Table& table() const { return table_; }

  Point choose(const Chooser& chooser) const;

  // The row of a point that choose() gave.
  size_t row_of(const Point& point) const;

  // The best time of all over the best among `rows`. 0 if all of those failed.
  double score(std::span<const size_t> rows) const;

 private:
  // The rows that start with the same values.
  struct Node {
    std::vector<int64_t> values;  // ascending
    std::vector<size_t> next;     // for each value a node, or a row in the last column

    size_t after(int64_t value) const;
  };

  Table table_;
  std::vector<Node> nodes_ = {Node()};  // the root comes first
};

}  // namespace tctune::search
