#include "tuner/search/replay/measured_space.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tctune::search {

MeasuredSpace::MeasuredSpace(Table table) : table_(std::move(table)) {
  std::vector<size_t> order(table_.rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [this](size_t row) -> auto& { return table_.rows[row].values; });
  for (const size_t row : order) {
    const std::vector<int64_t>& values = table_.rows[row].values;
    size_t node = 0;
    for (size_t column = 0; column < values.size(); ++column) {
      if (nodes_[node].values.empty() || nodes_[node].values.back() != values[column]) {
        const bool last = column + 1 == values.size();
        nodes_[node].values.push_back(values[column]);
        nodes_[node].next.push_back(last ? row : nodes_.size());
        if (!last) nodes_.emplace_back();
      }
      node = nodes_[node].next.back();
    }
  }
}

size_t MeasuredSpace::Node::after(int64_t value) const {
  return next.at(std::ranges::find(values, value) - values.begin());
}

Point MeasuredSpace::choose(const Chooser& chooser) const {
  Point point;
  size_t node = 0;
  for (const std::string& name : table_.parameters) {
    const std::vector<int64_t>& values = nodes_[node].values;
    const int64_t value =
        values.size() == 1 ? values[0] : chooser({name, values, values[values.size() / 2], true});
    point.emplace(name, value);
    node = nodes_[node].after(value);
  }
  return point;
}

size_t MeasuredSpace::row_of(const Point& point) const {
  size_t node = 0;
  for (const std::string& name : table_.parameters) node = nodes_[node].after(point.at(name));
  return node;
}

double MeasuredSpace::score(std::span<const size_t> rows) const {
  double found = INFINITY;
  for (const size_t row : rows) found = std::min(found, table_.rows[row].time.value_or(found));
  if (std::isinf(found)) return 0;
  double best = found;
  for (const Table::Row& row : table_.rows) best = std::min(best, row.time.value_or(best));
  return best / found;
}

}  // namespace tctune::search
