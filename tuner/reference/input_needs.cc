#include "tuner/reference/input_needs.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "codegen/lang/scalars.h"

namespace tctune::reference {
namespace {

using lang::Node;
using lang::Operation;
using lang::Reduction;

bool calls(const Node& node, std::initializer_list<std::string_view> functions) {
  return node.operation == Operation::kCall &&
         std::ranges::find(functions, node.function) != functions.end();
}

bool is_extremum(const Node& node) {
  return node.operation == Operation::kMinimum || node.operation == Operation::kMaximum ||
         calls(node, {"fmin", "fmax"});
}

class NeedFinder {
 public:
  explicit NeedFinder(const lang::Program& program)
      : program_(program), dataflow_(program), needs_(program.tensors.size()) {
    for (const auto& statement : program.statements) indices_.emplace_back(statement);
    for (const auto& statement : program.statements) {
      if (statement.reduction == Reduction::kProduct) need_modest_product(statement);
      for_each_node(*statement.value, [&](const Node& node) { note_use(node, statement); });
    }
  }

  std::vector<InputNeeds> take() { return std::move(needs_); }

 private:
  using Mark = std::function<void(InputNeeds&)>;

  void note_use(const Node& node, const lang::Statement& statement) {
    if (node.operands.empty()) return;
    const Node& first = *node.operands[0];
    if (calls(node, {"log", "log2", "log10", "sqrt", "rsqrt", "y0", "y1", "lgamma", "tgamma",
                     "log1p", "erfcinv", "normcdfinv"}) ||
        (calls(node, {"pow"}) && !is_whole_constant(*node.operands[1]))) {
      mark_through(first, [](InputNeeds& needs) { needs.positive = true; });
    }
    if (calls(node, {"asin", "acos", "atanh", "erfinv", "erfcinv", "normcdfinv"})) {
      mark_all(first, [](InputNeeds& needs) { needs.fraction = true; });
    }
    if (calls(node, {"acosh"})) {
      mark_through(first, [](InputNeeds& needs) { needs.above_one = true; });
    }
    if (node.operation == Operation::kCast && is_float(node.type) && !is_float(first.type)) {
      mark_all(first, [](InputNeeds& needs) { needs.becomes_float = true; });
    }
    if (node.operation == Operation::kRead) {
      const auto& shape = program_.tensors[node.integer].shape;
      for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
        need_range(*node.operands[dimension], statement,
                   {0, static_cast<double>(shape[dimension] - 1)});
      }
    }
    if (is_comparison(node.operation)) {
      for (const int side : {0, 1}) {
        const auto other = known_range(*node.operands[1 - side], statement);
        if (other && other->low < other->high) need_range(*node.operands[side], statement, *other);
      }
    }
  }

  static bool is_whole_constant(const Node& node) {
    if (node.operation == Operation::kCast) return is_whole_constant(*node.operands[0]);
    return !is_float(node.type) ||
           (node.operation == Operation::kConstant && node.real == std::floor(node.real));
  }

  void need_modest_product(const lang::Statement& statement) {
    const double count = term_count(program_, statement);
    const Operation top = statement.value->operation;
    const auto field = top == Operation::kAdd || top == Operation::kSubtract ||
                               calls(*statement.value, {"exp", "exp2", "cos", "cosh"})
                           ? &InputNeeds::offsets
                           : &InputNeeds::factors;
    mark_all(*statement.value,
             [&](InputNeeds& needs) { needs.*field = std::max(needs.*field, count); });
  }

  void mark_all(const Node& node, const Mark& mark) {
    for (const int input : dataflow_.inputs_behind(node)) mark(needs_[input]);
  }

  // Marks the inputs that decide whether the node is positive.
  void mark_through(const Node& root, const Mark& mark) {
    std::unordered_set<const Node*> seen;
    std::vector<const Node*> pending = {&root};
    while (!pending.empty()) {
      const Node& node = *pending.back();
      pending.pop_back();
      if (!seen.insert(&node).second || is_square(node)) continue;
      if (node.operation == Operation::kRead) {
        if (const auto* writer = dataflow_.writer_of(node.integer)) {
          pending.push_back(writer->value.get());
        } else {
          mark(needs_[node.integer]);
        }
      } else if (node.operation == Operation::kSubtract) {
        pending.push_back(node.operands[0].get());
        mark_all(*node.operands[1], [](InputNeeds& needs) { needs.fraction = true; });
      } else if (passes_sign(node)) {
        for (const auto& operand : node.operands) {
          if (operand->type != ScalarType::kBool) pending.push_back(operand.get());
        }
      }
    }
  }

  static bool passes_sign(const Node& node) {
    if (node.operation == Operation::kMaximum || calls(node, {"fmax"})) {
      return std::ranges::none_of(node.operands, [](const auto& operand) {
        return operand->operation == Operation::kConstant && constant_value(*operand) >= 0;
      });
    }
    if (node.operation == Operation::kCall) {
      return calls(node, {"fmin", "fma", "fdivide", "cbrt", "tanh", "sinh", "erf", "atan"});
    }
    return node.operation != Operation::kNegate;
  }

  std::optional<Interval> known_range(const Node& node, const lang::Statement& statement) const {
    if (node.operation == Operation::kCast) return known_range(*node.operands[0], statement);
    if (node.operation == Operation::kConstant) {
      return Interval{constant_value(node), constant_value(node)};
    }
    return indices_[&statement - program_.statements.data()].range(node);
  }

  // Works back from the range that a node should lie in to the ranges of the inputs.
  void need_range(const Node& node, const lang::Statement& statement, Interval range) {
    // Shared nodes are reached by many paths, and a few of them tell enough.
    if (range.low > range.high || known_range(node, statement) || ++visits_[&node] > 8) return;
    if (node.operation == Operation::kRead) {
      need_range_of_tensor(node.integer, range);
    } else if (node.operation == Operation::kCast || calls(node, {"floor", "trunc"})) {
      const Node& source = *node.operands[0];
      if (is_float(source.type) && !is_float(node.type)) range.high += 0.99;
      need_range(source, statement, range);
    } else if (node.operation == Operation::kNegate) {
      need_range(*node.operands[0], statement, {-range.high, -range.low});
    } else if (node.operation == Operation::kSelect) {
      need_range(*node.operands[1], statement, range);
      need_range(*node.operands[2], statement, range);
    } else if (is_extremum(node) || calls(node, {"round", "ceil", "fabs"})) {
      for (const auto& operand : node.operands) need_range(*operand, statement, range);
    } else if (node.operation >= Operation::kAdd && node.operation <= Operation::kRemainder) {
      for (const int side : {0, 1}) {
        const auto other = known_range(*node.operands[1 - side], statement);
        if (const auto share = operand_range(node.operation, side, range, other)) {
          need_range(*node.operands[side], statement, *share);
        }
      }
    }
  }

  static std::optional<Interval> operand_range(Operation operation, int side, Interval result,
                                               const std::optional<Interval>& other) {
    const auto [low, high] = result;
    if (operation == Operation::kAdd) {
      if (!other) return Interval{low / 2, high / 2};
      return Interval{low - other->low, std::max(low - other->low, high - other->high)};
    }
    if (operation == Operation::kSubtract) {
      const double middle = (low + high) / 2;
      if (!other) return side == 0 ? Interval{middle, high} : Interval{0, middle - low};
      if (side == 0)
        return Interval{low + other->high, std::max(low + other->high, high + other->low)};
      return Interval{std::min(other->high - high, other->low - low), other->low - low};
    }
    if (operation == Operation::kMultiply && !other) {
      return Interval{0, std::sqrt(std::max(high, 0.0))};
    }
    if (!other || other->high <= 0) return std::nullopt;
    if (operation == Operation::kMultiply) return Interval{low / other->high, high / other->high};
    if (side == 1) return std::nullopt;
    if (operation == Operation::kDivide) return Interval{low * other->low, high * other->low};
    return Interval{0, 4 * other->high};
  }

  void need_range_of_tensor(int64_t tensor, Interval range) {
    if (const auto* writer = dataflow_.writer_of(tensor)) {
      const double terms = writer->reduction == Reduction::kSum ? term_count(program_, *writer) : 1;
      need_range(*writer->value, *writer, {range.low / terms, range.high / terms});
      return;
    }
    auto& known = needs_[tensor].range;
    if (known) range = {std::max(range.low, known->low), std::min(range.high, known->high)};
    if (range.low <= range.high) known = range;
  }

  const lang::Program& program_;
  Dataflow dataflow_;
  std::vector<InputNeeds> needs_;
  std::vector<IndexArithmetic> indices_;
  std::unordered_map<const Node*, int> visits_;
};

// How near a program comes to the limits of its types. Each is a share of its limit.
struct Strain {
  double sums = 0;      // partial sums, of the integers that their type holds
  double rounding = 0;  // half-precision values, of the integers that their type holds
  double range = 0;     // results, of what is safely finite
  // Of the sums that neither are exact on integers nor have random signs.
  double most_inexact_terms = 0;

  bool is_bearable() const { return std::max({sums, rounding, range}) <= 1; }
};

// Follows typical magnitudes through a program.
class Growth {
 public:
  explicit Growth(const lang::Program& program)
      : program_(program), symmetric_(symmetric_inputs(program)) {
    const Dataflow dataflow(program);
    for (const auto& statement : program.statements) {
      if (statement.reduction == Reduction::kSum &&
          dataflow.has_random_signs(statement, symmetric_)) {
        walks_.insert(statement.tensor);
      }
    }
  }

  Strain strain(double input_size, int one_in = 1) {
    input_size_ = input_size;
    strain_ = {};
    for (const auto& statement : program_.statements) {
      for_each_node(*statement.value, [&](const Node& node) { nodes_[&node] = estimate(node); });
      Size size = nodes_.at(statement.value.get());
      if (statement.reduction == Reduction::kSum) {
        const double terms = std::max(1.0, term_count(program_, statement) / one_in);
        if (is_float(statement.value->type)) note_sum(statement, size, terms);
        size.typical *= size.centred ? std::sqrt(terms) : terms;
      } else if (statement.reduction != Reduction::kNone) {
        size.centred = false;
      }
      tensors_[statement.tensor] = size;
    }
    return strain_;
  }

 private:
  struct Size {
    double typical = 1;
    bool centred = false;  // on zero
    bool whole = true;     // small integers make it a short multiple of its grain
  };

  void note_sum(const lang::Statement& statement, const Size& term, double terms) {
    const bool walks = walks_.contains(statement.tensor);
    if (term.whole) {
      const double partial = term.typical * (walks ? 16 * std::sqrt(terms) : 1.5 * terms);
      const double limit = std::ldexp(std::min(1.0, grain_of(*statement.value)),
                                      significand_bits(statement.value->type));
      strain_.sums = std::max(strain_.sums, partial / limit);
    } else if (!walks) {
      strain_.most_inexact_terms = std::max(strain_.most_inexact_terms, terms);
    }
  }

  Size estimate(const Node& node) {
    if (node.operation == Operation::kConstant) {
      const double size = std::abs(constant_value(node));
      return {size, size == 0, size <= 1024 * grain_of(node) || !is_float(node.type)};
    }
    if (node.operation == Operation::kRead) {
      const auto written = tensors_.find(node.integer);
      if (written == tensors_.end()) {
        return {input_size_, symmetric_.contains(static_cast<int>(node.integer))};
      }
      Size size = written->second;
      size.whole = size.whole && size.typical >= 1;
      return size;
    }
    if (node.operands.empty() || node.type == ScalarType::kBool) return {};
    const Size a = nodes_.at(node.operands[node.operation == Operation::kSelect ? 1 : 0].get());
    const Size b = nodes_.at(node.operands.back().get());
    const bool whole = a.whole && b.whole;
    if (is_half_precision(node.type)) {
      const double limit = std::ldexp(1.0, significand_bits(node.type));
      if (whole) strain_.rounding = std::max(strain_.rounding, 2 * a.typical / limit);
      if (node.type == ScalarType::kFloat16)
        strain_.range = std::max(strain_.range, a.typical / 8192);
    }
    if (node.operation == Operation::kMultiply) {
      return {a.typical * b.typical, (a.centred || b.centred) && !is_square(node), whole};
    }
    if (node.operation == Operation::kDivide) {
      return {b.typical > 0 ? a.typical / b.typical : 1, a.centred,
              whole && b.typical == grain_of(*node.operands[1])};
    }
    if (node.operation == Operation::kAdd || node.operation == Operation::kSubtract) {
      return {std::hypot(a.typical, b.typical), a.centred && b.centred, whole};
    }
    if (is_extremum(node) || calls(node, {"fabs"})) {
      return {std::max(a.typical, b.typical), false, whole};
    }
    if (node.operation == Operation::kCall) return {estimate_call(node, a.typical), false, false};
    return {std::max(a.typical, b.typical), a.centred && b.centred, whole};
  }

  double estimate_call(const Node& node, double argument) {
    if (calls(node, {"exp", "exp2", "exp10", "expm1", "sinh", "cosh", "tgamma"})) {
      strain_.range = std::max(strain_.range, argument / 8);
    }
    if (calls(node, {"sqrt"})) return std::sqrt(argument);
    return calls(node, {"rsqrt"}) && argument > 0 ? 1 / std::sqrt(argument) : 1;
  }

  const lang::Program& program_;
  std::set<int> symmetric_;
  std::set<int> walks_;  // the sums with random signs
  double input_size_ = 1;
  Strain strain_;
  std::unordered_map<const Node*, Size> nodes_;
  std::unordered_map<int64_t, Size> tensors_;
};

}  // namespace

std::vector<InputNeeds> input_needs(const lang::Program& program) {
  return NeedFinder(program).take();
}

std::set<int> symmetric_inputs(const lang::Program& program) {
  const std::vector<InputNeeds> all = input_needs(program);
  std::set<int> symmetric;
  for (int position = 0; position < static_cast<int>(all.size()); ++position) {
    const lang::Tensor& tensor = program.tensors[position];
    const InputNeeds& needs = all[position];
    if (tensor.role == lang::Role::kInput && !needs.range && !needs.positive && !needs.above_one &&
        (is_float(tensor.type) || is_signed_integer(tensor.type))) {
      symmetric.insert(position);
    }
  }
  return symmetric;
}

double random_scale(const lang::Program& program) {
  constexpr double kUsualScale = 2;
  Growth growth(program);
  for (int halvings = 0; halvings < 8; ++halvings) {
    const double scale = std::ldexp(kUsualScale, -halvings);
    if (growth.strain(scale / std::sqrt(3.0)).range <= 1) return scale;
  }
  return kUsualScale;  // the growth comes from constants
}

SmallIntegers small_integers(const lang::Program& program) {
  Growth growth(program);
  for (const int largest : {4, 3, 2}) {
    const double typical = 0.5 + 0.56 * largest;
    const Strain strain = growth.strain(typical);
    if (!strain.is_bearable()) continue;
    // Past this length an average term is lost in the tolerance of an inexact sum.
    const bool has_outliers = strain.most_inexact_terms > 2048 &&
                              growth.strain(2 * typical).is_bearable() &&
                              growth.strain(SmallIntegers::kOutlierFactor * typical).range <= 1;
    return {largest, 1, has_outliers};
  }
  for (int one_in = 1; one_in <= 1024; one_in *= 2) {
    if (growth.strain(1, one_in).sums <= 1) return {1, one_in};
  }
  return {};
}

}  // namespace tctune::reference
