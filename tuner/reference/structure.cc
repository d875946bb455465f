#include "tuner/reference/structure.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>
#include <utility>
#include <vector>

namespace tctune::reference {
namespace {

using lang::Node;
using lang::Operation;

void visit_once(const Node& node, std::unordered_set<const Node*>& seen,
                const std::function<void(const Node&)>& visit) {
  if (!seen.insert(&node).second) return;
  for (const auto& operand : node.operands) visit_once(*operand, seen, visit);
  visit(node);
}

bool same(const Node& a, const Node& b, std::set<std::pair<const Node*, const Node*>>& assumed) {
  if (&a == &b || !assumed.emplace(&a, &b).second) return true;
  return a.operation == b.operation && a.type == b.type && a.integer == b.integer &&
         a.real == b.real && a.function == b.function &&
         std::ranges::equal(a.operands, b.operands,
                            [&](const auto& x, const auto& y) { return same(*x, *y, assumed); });
}

Interval hull(std::initializer_list<double> points) { return {std::min(points), std::max(points)}; }

std::optional<Interval> combine(Operation operation, const Interval& a, const Interval& b) {
  switch (operation) {
    case Operation::kAdd:
      return Interval{a.low + b.low, a.high + b.high};
    case Operation::kSubtract:
      return Interval{a.low - b.high, a.high - b.low};
    case Operation::kMultiply:
      return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    case Operation::kDivide:
      if (b.low != b.high || b.low <= 0) return std::nullopt;
      return Interval{std::floor(a.low / b.low), std::floor(a.high / b.low)};
    case Operation::kRemainder:
      if (b.low != b.high || b.low <= 0) return std::nullopt;
      return Interval{0, b.high - 1};
    case Operation::kMinimum:
      return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Operation::kMaximum:
      return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    default:
      return std::nullopt;
  }
}

bool is_zero(const Node& node) {
  if (node.operation == Operation::kCast) return is_zero(*node.operands[0]);
  return node.operation == Operation::kConstant && constant_value(node) == 0;
}

// Whether no two terms of the reduction read the same element.
bool reads_afresh(const Node& read, const lang::Statement& statement, int rank,
                  const IndexArithmetic& indices) {
  const int axis_count = static_cast<int>(statement.axes.size());
  std::set<int> pinned;
  for (const auto& subscript : read.operands) {
    std::vector<int> moving;
    for (int axis = rank; axis < axis_count; ++axis) {
      if (statement.axes[axis].extent() > 1 && indices.slope(*subscript, axis) != 0.0) {
        moving.push_back(axis);
      }
    }
    if (moving.size() == 1 && indices.slope(*subscript, moving[0])) pinned.insert(moving[0]);
  }
  for (int axis = rank; axis < axis_count; ++axis) {
    if (statement.axes[axis].extent() > 1 && !pinned.contains(axis)) return false;
  }
  return true;
}

// The operands that the node is an odd function of.
std::vector<size_t> odd_operands(const Node& node) {
  if (!is_float(node.type)) return {};
  switch (node.operation) {
    case Operation::kCast:
    case Operation::kNegate:
    case Operation::kDivide:
      return {0};
    case Operation::kMultiply:
      return {0, 1};
    case Operation::kSelect:
      if (is_zero(*node.operands[2])) return {1};
      if (is_zero(*node.operands[1])) return {2};
      return {};
    default:
      return {};
  }
}

double lowest_bit(double value) {
  if (value == 0 || !std::isfinite(value)) return 1;
  int exponent = 0;
  const auto digits = static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(value), &exponent), 53));
  return std::ldexp(1.0, exponent - 53 + std::countr_zero(digits));
}

}  // namespace

Interval range_of_type(ScalarType integer_type) {
  if (integer_type == ScalarType::kBool) return {0, 1};
  const double count = std::ldexp(1.0, 8 * byte_size(integer_type));
  return is_signed_integer(integer_type) ? Interval{-count / 2, count / 2 - 1}
                                         : Interval{0, count - 1};
}

int significand_bits(ScalarType float_type) {
  switch (float_type) {
    case ScalarType::kBFloat16:
      return 8;
    case ScalarType::kFloat16:
      return 11;
    case ScalarType::kFloat32:
      return 24;
    default:
      return 53;
  }
}

double constant_value(const Node& constant) {
  if (is_float(constant.type)) return constant.real;
  if (constant.type == ScalarType::kUInt64) return static_cast<uint64_t>(constant.integer);
  return static_cast<double>(constant.integer);
}

void for_each_node(const Node& root, const std::function<void(const Node&)>& visit) {
  std::unordered_set<const Node*> seen;
  visit_once(root, seen, visit);
}

bool any_node(const Node& root, const std::function<bool(const Node&)>& test) {
  bool found = false;
  for_each_node(root, [&](const Node& node) { found = found || test(node); });
  return found;
}

bool same_expression(const Node& a, const Node& b) {
  std::set<std::pair<const Node*, const Node*>> assumed;
  return same(a, b, assumed);
}

bool is_square(const Node& node) {
  return node.operation == Operation::kMultiply &&
         same_expression(*node.operands[0], *node.operands[1]);
}

std::set<int> axes_of(const Node& node) {
  std::set<int> axes;
  for_each_node(node, [&](const Node& part) {
    if (part.operation == Operation::kIndex) axes.insert(static_cast<int>(part.integer));
  });
  return axes;
}

int rank_of(const lang::Program& program, const lang::Statement& statement) {
  return static_cast<int>(program.tensors[statement.tensor].shape.size());
}

double term_count(const lang::Program& program, const lang::Statement& statement) {
  double count = 1;
  for (size_t axis = rank_of(program, statement); axis < statement.axes.size(); ++axis) {
    count *= static_cast<double>(statement.axes[axis].extent());
  }
  return count;
}

IndexArithmetic::IndexArithmetic(const lang::Statement& statement) {
  for_each_node(*statement.value, [&](const Node& node) {
    auto range = infer_range(node, statement);
    if (range && !range->within(range_of_type(ScalarType::kInt32))) range.reset();
    ranges_[&node] = range;
    slopes_[&node] = infer_slopes(node);
  });
}

std::optional<Interval> IndexArithmetic::range(const Node& node) const { return ranges_.at(&node); }

std::optional<double> IndexArithmetic::slope(const Node& node, int axis) const {
  const Slopes& slopes = slopes_.at(&node);
  const auto found = slopes.find(axis);
  return found == slopes.end() ? 0.0 : found->second;
}

std::optional<Interval> IndexArithmetic::infer_range(const Node& node,
                                                     const lang::Statement& statement) const {
  if (node.type != ScalarType::kInt32 || node.operation == Operation::kRead) return std::nullopt;
  if (node.operation == Operation::kConstant) return hull({constant_value(node)});
  if (node.operation == Operation::kIndex) {
    const lang::Axis& axis = statement.axes[node.integer];
    return Interval{static_cast<double>(axis.begin), static_cast<double>(axis.end - 1)};
  }
  const auto a = range(*node.operands.front());
  const auto b = range(*node.operands.back());
  if (!a || !b) return std::nullopt;
  if (node.operation == Operation::kNegate) return Interval{-a->high, -a->low};
  return combine(node.operation, *a, *b);
}

IndexArithmetic::Slopes IndexArithmetic::infer_slopes(const Node& node) const {
  if (node.operation == Operation::kIndex) return {{static_cast<int>(node.integer), 1.0}};
  Slopes slopes;
  for (const auto& operand : node.operands) {
    for (const auto& entry : slopes_.at(operand.get())) slopes[entry.first] = std::nullopt;
  }
  for (auto& [axis, result] : slopes) {
    const Node& left = *node.operands.front();
    const Node& right = *node.operands.back();
    const auto a = slope(left, axis);
    const auto b = slope(right, axis);
    if (!a || !b) continue;
    if (node.operation == Operation::kNegate) result = -*a;
    if (node.operation == Operation::kAdd) result = *a + *b;
    if (node.operation == Operation::kSubtract) result = *a - *b;
    if (node.operation != Operation::kMultiply) continue;
    if (left.operation == Operation::kConstant) result = *b * constant_value(left);
    if (right.operation == Operation::kConstant) result = *a * constant_value(right);
  }
  return slopes;
}

Dataflow::Dataflow(const lang::Program& program)
    : program_(program), tensors_(program.tensors.size()) {
  for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) tensors_[tensor].inputs = {tensor};
  for (const lang::Statement& statement : program.statements) {
    const Node& value = *statement.value;
    tensors_[statement.tensor] = {&statement, inputs_behind(value), follows_position(value)};
  }
}

std::set<int> Dataflow::inputs_behind(const Node& node) const {
  std::set<int> inputs;
  for_each_node(node, [&](const Node& part) {
    if (part.operation != Operation::kRead) return;
    const std::set<int>& behind = tensors_[part.integer].inputs;
    inputs.insert(behind.begin(), behind.end());
  });
  return inputs;
}

bool Dataflow::follows_position(const Node& node) const {
  if (node.operation == Operation::kIndex) return true;
  if (node.operation == Operation::kRead) return tensors_[node.integer].follows_position;
  // The front end limits the size of an expression as a tree.
  return std::ranges::any_of(node.operands,
                             [&](const auto& operand) { return follows_position(*operand); });
}

bool Dataflow::has_random_signs(const lang::Statement& statement,
                                const std::set<int>& symmetric) const {
  const IndexArithmetic indices(statement);
  // For each node, the inputs whose elements would flip its sign and change nothing else.
  std::unordered_map<const Node*, std::set<int>> sources;
  for_each_node(*statement.value, [&](const Node& node) {
    const auto keep_if_alone = [&](int tensor, const Node* carrier) {
      if (is_square(node)) return;
      for (const auto& other : node.operands) {
        if (other.get() != carrier && inputs_behind(*other).contains(tensor)) return;
      }
      sources[&node].insert(tensor);
    };
    if (node.operation == Operation::kRead && symmetric.contains(static_cast<int>(node.integer)) &&
        reads_afresh(node, statement, rank_of(program_, statement), indices)) {
      keep_if_alone(static_cast<int>(node.integer), nullptr);
    }
    for (const size_t position : odd_operands(node)) {
      const Node* carrier = node.operands[position].get();
      if (node.operation == Operation::kDivide && carrier == node.operands[1].get()) continue;
      for (const int tensor : sources[carrier]) keep_if_alone(tensor, carrier);
    }
  });
  return !sources[statement.value.get()].empty();
}

double grain_of(const Node& node) {
  std::unordered_map<const Node*, double> grains;
  for_each_node(node, [&](const Node& part) {
    double& grain = grains[&part];
    grain = 1;
    if (!is_float(part.type) || part.operation == Operation::kRead) return;
    if (part.operation == Operation::kConstant) {
      grain = lowest_bit(part.real);
      return;
    }
    const double a = grains.at(part.operands.front().get());
    const double b = grains.at(part.operands.back().get());
    if (part.operation == Operation::kMultiply) {
      grain = a * b;
    } else if (part.operation == Operation::kDivide) {
      grain = a / b;
    } else if (part.operation != Operation::kCall) {
      for (const auto& operand : part.operands) grain = std::min(grain, grains.at(operand.get()));
    }
  });
  return std::clamp(grains.at(&node), 0x1p-60, 0x1p60);
}

}  // namespace tctune::reference
