#include "codegen/lang/solver.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/lang/builder.h"
#include "codegen/lang/limits.h"

namespace tctune::lang {
namespace {

using Verdict = Finding::Verdict;

// One question is given up after this many intervals.
constexpr int kMostPieces = 16'384;

struct Linear {
  Number constant = 0;
  std::array<Number, kMaxIndices> factors{};
};

bool is_constant(const Expression& node) { return node->operation == Operation::kConstant; }

bool is_widening(const Node& cast) {
  return cast.type == ScalarType::kInt64 && cast.operands[0]->type == ScalarType::kInt32;
}

// Adds scale * node to the sum, if the node is linear.
bool add_linear(const Node& node, Number scale, Linear& sum) {
  if (std::abs(scale) > range_of(ScalarType::kInt64).high) return false;
  if (node.operation == Operation::kConstant) {
    sum.constant += scale * number_of(node);
    return true;
  }
  if (!must_not_overflow(node.type)) return false;
  const std::vector<Expression>& operands = node.operands;
  switch (node.operation) {
    case Operation::kIndex:
      sum.factors[node.integer] += scale;
      return true;
    case Operation::kCast:
      return is_widening(node) && add_linear(*operands[0], scale, sum);
    case Operation::kNegate:
      return add_linear(*operands[0], -scale, sum);
    case Operation::kAdd:
      return add_linear(*operands[0], scale, sum) && add_linear(*operands[1], scale, sum);
    case Operation::kSubtract:
      return add_linear(*operands[0], scale, sum) && add_linear(*operands[1], -scale, sum);
    case Operation::kMultiply: {
      const int factor = is_constant(operands[0]) ? 0 : 1;
      return is_constant(operands[factor]) &&
             add_linear(*operands[1 - factor], scale * number_of(*operands[factor]), sum);
    }
    default:
      return false;
  }
}

// The corner of the box at which the sum is greatest, or least.
Finding extreme_of(const Linear& sum, Box box, bool greatest) {
  Number value = sum.constant;
  for (size_t index = 0; index < box.size(); ++index) {
    const Number end = (sum.factors[index] > 0) == greatest ? box[index].high : box[index].low;
    box[index] = {end, end};
    value += sum.factors[index] * end;
  }
  return {Verdict::kLeaves, std::move(box), value};
}

// Bounds a linear node by taking from it, or adding to it, what a linear guard keeps at 0 or above.
Interval bounds_from_orders(const Node& node, const Premises& premises, const Box& box) {
  Interval bounds = premises.values_in(box);
  for (const auto& [low, high, gap] : premises.orders()) {
    for (const Number sign : {1, -1}) {
      Linear sum = {.constant = -sign * gap};
      if (!add_linear(node, 1, sum) || !add_linear(*high, sign, sum) ||
          !add_linear(*low, -sign, sum)) {
        break;
      }
      const Number extreme = extreme_of(sum, box, sign > 0).value;
      if (sign > 0) bounds.high = std::min(bounds.high, extreme);
      if (sign < 0) bounds.low = std::max(bounds.low, extreme);
    }
  }
  return bounds;
}

std::vector<Interval> solve_linear(const Linear& sum, const Interval& allowed, Box box, int index) {
  box[index] = {0, 0};
  // What is left for factor * index.
  const Interval room = {allowed.low - extreme_of(sum, box, false).value,
                         allowed.high - extreme_of(sum, box, true).value};
  const Number factor = sum.factors[index];
  if (factor == 0) return room.contains(0) ? std::vector{kUnbounded} : std::vector<Interval>{};
  const Interval solutions = {std::ceil((factor > 0 ? room.low : room.high) / factor),
                              std::floor((factor > 0 ? room.high : room.low) / factor)};
  return solutions.empty() ? std::vector<Interval>{} : std::vector{solutions};
}

// Whether the index is reached only through sums, constant factors and divisors, min and max.
bool is_solvable(const Node& node, int index) {
  if (!contains(facts_of(node).indices, index)) return true;
  if (!must_not_overflow(node.type)) return false;
  const auto solvable = [index](const Expression& operand) { return is_solvable(*operand, index); };
  switch (node.operation) {
    case Operation::kIndex:
      return true;
    case Operation::kCast:
      return is_widening(node) && solvable(node.operands[0]);
    case Operation::kMultiply:
      return std::ranges::any_of(node.operands, is_constant) &&
             std::ranges::all_of(node.operands, solvable);
    case Operation::kDivide:
      return is_constant(node.operands[1]) && solvable(node.operands[0]);
    case Operation::kNegate:
    case Operation::kAdd:
    case Operation::kSubtract:
    case Operation::kMinimum:
    case Operation::kMaximum:
      return std::ranges::all_of(node.operands, solvable);
    default:
      return false;
  }
}

std::pair<Interval, Interval> halves(const Interval& whole) {
  const Number middle = std::floor((whole.low + whole.high) / 2);
  return {{whole.low, middle}, {middle + 1, whole.high}};
}

// Of the indices in the set, the one with the most values, if any has more than one.
std::optional<size_t> widest_index(const Box& box, IndexSet indices) {
  std::optional<size_t> widest;
  for (size_t index = 0; index < box.size(); ++index) {
    if (!contains(indices, index) || box[index].is_point()) continue;
    if (!widest || box[index].count() > box[*widest].count()) widest = index;
  }
  return widest;
}

Number excess(const Interval& values, const Interval& allowed) {
  return std::max(allowed.low - values.low, values.high - allowed.high);
}

}  // namespace

Interval Solver::evaluate(const Node& node, const Box& box) {
  work_ += facts_of(node).terms + static_cast<int64_t>(box.size());
  if (work_ > kMaxRangeWork) {
    source_.fail(facts_of(node).offset,
                 "checking the program's subscripts has passed the limit on work; simplify those "
                 "that are not linear");
  }
  return interval_of(node, box);
}

Finding Solver::check(const Node& node, const Interval& allowed, const Box& box) {
  if (facts_of(node).reads) {
    return {allowed.contains(evaluate(node, box)) ? Verdict::kStays : Verdict::kUnknown};
  }
  Linear sum;
  if (!add_linear(node, 1, sum)) return check_by_splitting(node, allowed, box);
  for (const bool greatest : {true, false}) {
    Finding extreme = extreme_of(sum, box, greatest);
    if (!allowed.contains(extreme.value)) return extreme;
  }
  return {};
}

Finding Solver::check_under(const std::vector<Guard>& guards, const Node& node,
                            const Interval& allowed, const Box& box) {
  if (work_on_guards_ > kMaxRangeWork) return {Verdict::kUnknown};
  const Premises premises(guards, node);
  std::vector<Box> pending = {box};
  for (int pieces = 0; !pending.empty(); ++pieces) {
    work_on_guards_ += premises.cost() + std::ssize(box) * (1 + std::ssize(premises.orders()));
    if (pieces > kMostPieces || work_on_guards_ > kMaxRangeWork) return {Verdict::kUnknown};
    Box piece = std::move(pending.back());
    pending.pop_back();
    const Interval values = bounds_from_orders(node, premises, piece);
    if (values.empty() || allowed.contains(values)) continue;
    const std::optional<size_t> index = widest_index(piece, premises.indices());
    if (!index) {
      return {values.is_point() ? Verdict::kLeaves : Verdict::kUnknown, std::move(piece),
              values.low};
    }
    const auto [lower, upper] = halves(piece[*index]);
    for (const Interval& half : {upper, lower}) {
      piece[*index] = half;
      pending.push_back(piece);
    }
  }
  return {};
}

// Depth first, into the half that strays further, which finds most witnesses without backtracking.
Finding Solver::check_by_splitting(const Node& node, const Interval& allowed, const Box& box) {
  std::vector<std::pair<Box, Interval>> pending = {{box, evaluate(node, box)}};
  for (int pieces = 0; !pending.empty(); ++pieces) {
    auto [piece, values] = std::move(pending.back());
    pending.pop_back();
    if (allowed.contains(values)) continue;
    if (intersect(values, allowed).empty()) {
      for (Interval& range : piece) range.high = range.low;
      const Number value = evaluate(node, piece).low;
      return {Verdict::kLeaves, std::move(piece), value};
    }
    const std::optional<size_t> index = widest_index(piece, facts_of(node).indices);
    if (!index || pieces > kMostPieces) return {Verdict::kUnknown};
    const auto [lower, upper] = halves(piece[*index]);
    for (const Interval& half : {upper, lower}) {
      piece[*index] = half;
      pending.emplace_back(piece, evaluate(node, piece));
    }
    auto& other = pending[pending.size() - 2];
    if (excess(other.second, allowed) > excess(pending.back().second, allowed)) {
      std::swap(other, pending.back());
    }
  }
  return {};
}

std::optional<std::vector<Interval>> Solver::solve(const Node& node, const Interval& allowed,
                                                   Box box, int index) {
  Linear sum;
  if (add_linear(node, 1, sum)) return solve_linear(sum, allowed, std::move(box), index);
  if (facts_of(node).reads || !is_solvable(node, index)) return std::nullopt;
  return solve_by_splitting(node, allowed, std::move(box), index);
}

// A piece of the index's values is kept if all of it fits. It is dropped if the values of the other
// indices that break its middle break all of it. Otherwise it is halved.
std::optional<std::vector<Interval>> Solver::solve_by_splitting(const Node& node,
                                                                const Interval& allowed, Box box,
                                                                int index) {
  std::vector<Interval> solutions;
  std::vector<Interval> pending = {kUnbounded};
  for (int pieces = 0; !pending.empty(); ++pieces) {
    if (pieces > kMostPieces) return std::nullopt;
    const Interval piece = pending.back();
    pending.pop_back();
    const auto [lower, upper] = halves(piece);
    box[index] = {lower.high, lower.high};
    Finding finding = check_by_splitting(node, allowed, box);
    if (finding.verdict == Verdict::kUnknown) return std::nullopt;
    if (finding.verdict == Verdict::kLeaves) {
      finding.witness[index] = piece;
      if (intersect(evaluate(node, finding.witness), allowed).empty()) continue;
    } else {
      box[index] = piece;
      if (check_by_splitting(node, allowed, box).verdict == Verdict::kStays) {
        const bool adjoins = !solutions.empty() && solutions.back().high + 1 == piece.low;
        if (!adjoins) solutions.push_back(piece);
        solutions.back().high = piece.high;
        continue;
      }
    }
    pending.push_back(upper);
    pending.push_back(lower);
  }
  return solutions;
}

}  // namespace tctune::lang
