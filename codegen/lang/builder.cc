#include "codegen/lang/builder.h"

#include <algorithm>

#include "codegen/lang/intervals.h"
#include "codegen/lang/scalars.h"

namespace tctune::lang {
namespace {

struct BuiltNode : Node {
  Facts facts;
};

WideInteger value_of(const Node& constant) { return widened(constant.integer, constant.type); }

bool is_integer_constant(const Expression& node) {
  return node->operation == Operation::kConstant && !is_float(node->type);
}

bool is_closed(const Expression& node) {
  return facts_of(*node).indices == 0 && !facts_of(*node).reads;
}

bool divides_by_zero(Operation operation, const Node& right) {
  return (operation == Operation::kDivide || operation == Operation::kRemainder) &&
         right.integer == 0;
}

}  // namespace

const Facts& facts_of(const Node& node) { return static_cast<const BuiltNode&>(node).facts; }

ScalarType promote(ScalarType left, ScalarType right) {
  if (left == right) return left;
  if (is_half_precision(left) && is_half_precision(right)) return ScalarType::kFloat32;
  // ScalarType lists the unsigned, the signed and the float types in turn, each by width.
  if (is_float(left) || is_float(right) || is_signed_integer(left) == is_signed_integer(right)) {
    return std::max(left, right);
  }
  const int bytes = std::max(byte_size(left), byte_size(right));
  if (bytes <= 2) return bytes == 1 ? ScalarType::kInt8 : ScalarType::kInt16;
  return bytes == 4 ? ScalarType::kInt32 : ScalarType::kInt64;
}

ScalarType working_type(ScalarType type) {
  if (type == ScalarType::kBool) return ScalarType::kInt32;
  return is_half_precision(type) ? ScalarType::kFloat32 : type;
}

Expression Builder::finish(Node node) const {
  Facts facts{.offset = offset_, .reads = node.operation == Operation::kRead};
  if (node.operation == Operation::kIndex) {
    facts.indices = facts.bare_indices = IndexSet{1} << node.integer;
  }
  for (const Expression& operand : node.operands) {
    const Facts& below = facts_of(*operand);
    facts.depth = std::max(facts.depth, below.depth + 1);
    facts.terms += below.terms;
    facts.indices |= below.indices;
    if (node.operation != Operation::kRead) facts.bare_indices |= below.bare_indices;
    facts.reads = facts.reads || below.reads;
  }
  return std::make_shared<BuiltNode>(BuiltNode{std::move(node), facts});
}

Expression Builder::integer(ScalarType type, int64_t value) const {
  return finish({.type = type, .integer = normalized({.integer = value}, type).integer});
}

Expression Builder::real(ScalarType type, double value) const {
  return finish({.type = type, .real = value});
}

Expression Builder::identity(Reduction reduction, ScalarType type) const {
  const Interval range = range_of(type);
  Number value = reduction == Reduction::kProduct ? 1 : 0;
  if (reduction == Reduction::kMinimum) value = range.high;
  if (reduction == Reduction::kMaximum) value = range.low;
  if (is_float(type)) return real(working_type(type), static_cast<double>(value));
  return integer(type, static_cast<int64_t>(static_cast<WideInteger>(value)));
}

Expression Builder::index(int position) const {
  return finish({.operation = Operation::kIndex, .integer = position});
}

Expression Builder::read(int tensor, ScalarType type, std::vector<Expression> subscripts) const {
  return finish({.operation = Operation::kRead,
                 .type = type,
                 .integer = tensor,
                 .operands = std::move(subscripts)});
}

Expression Builder::fold_cast(ScalarType type, const Node& constant) const {
  const Scalar value = converted({constant.integer, constant.real}, constant.type, type);
  return finish({.type = type, .integer = value.integer, .real = value.real});
}

Expression Builder::cast(ScalarType type, Expression operand) const {
  if (operand->type == type) return operand;
  // There are no 16-bit constants.
  if (operand->operation == Operation::kConstant && !is_half_precision(type)) {
    return fold_cast(type, *operand);
  }
  return finish({.operation = Operation::kCast, .type = type, .operands = {std::move(operand)}});
}

Expression Builder::call(const std::string& function, std::vector<Expression> operands) const {
  const ScalarType type = operands.front()->type;
  return finish({.operation = Operation::kCall,
                 .type = type,
                 .function = function,
                 .operands = std::move(operands)});
}

Expression Builder::apply(Operation operation, std::vector<Expression> operands) const {
  const ScalarType type = is_comparison(operation) ? ScalarType::kBool : operands.back()->type;
  if (operation == Operation::kSelect) {
    // A branch with a read or an index stays, because it shapes the ranges even if it is not
    // chosen.
    if (is_integer_constant(operands[0]) && std::ranges::all_of(operands, is_closed)) {
      return operands[operands[0]->integer != 0 ? 1 : 2];
    }
  } else if (std::ranges::all_of(operands, is_integer_constant) &&
             !divides_by_zero(operation, *operands.back())) {
    const WideInteger value =
        exact_result(operation, value_of(*operands.front()), value_of(*operands.back()));
    if (!must_not_overflow(type) || range_of(type).contains(static_cast<Number>(value))) {
      return integer(type, static_cast<int64_t>(value));
    }
  }
  return finish({.operation = operation, .type = type, .operands = std::move(operands)});
}

}  // namespace tctune::lang
