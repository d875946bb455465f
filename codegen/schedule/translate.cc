#include "codegen/schedule/translate.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "codegen/ir/access.h"
#include "codegen/ir/index.h"
#include "codegen/schedule/compared_values.h"

namespace tctune::codegen {
namespace {

using ir::Expression;
using ir::Op;
using lang::Operation;

// The result as an index, or nothing if the operation is not one on indices.
Expression index_operation(Operation operation, const ir::Expressions& operands) {
  const auto is_constant = [&](size_t position) { return operands[position]->op == Op::kConstant; };
  const auto has_divisor = [&] { return is_constant(1) && operands[1]->integer > 0; };
  switch (operation) {
    case Operation::kNegate:
      return operands[0] * -1;
    case Operation::kAdd:
      return operands[0] + operands[1];
    case Operation::kSubtract:
      return operands[0] - operands[1];
    case Operation::kMultiply:
      if (is_constant(0)) return operands[1] * operands[0]->integer;
      return is_constant(1) ? operands[0] * operands[1]->integer : Expression();
    case Operation::kDivide:
      return has_divisor() ? operands[0] / operands[1]->integer : Expression();
    case Operation::kRemainder:
      return has_divisor() ? operands[0] % operands[1]->integer : Expression();
    case Operation::kMinimum:
      return ir::least(operands[0], operands[1]);
    case Operation::kMaximum:
      return ir::greatest(operands[0], operands[1]);
    case Operation::kLess:
      return operands[0] < operands[1];
    case Operation::kLessOrEqual:
      return operands[1] >= operands[0];
    default:
      return {};
  }
}

Op value_operator(Operation operation) {
  static const std::unordered_map<Operation, Op> kOperators = {
      {Operation::kNegate, Op::kNegate},     {Operation::kAdd, Op::kAdd},
      {Operation::kSubtract, Op::kSubtract}, {Operation::kMultiply, Op::kMultiply},
      {Operation::kDivide, Op::kDivide},     {Operation::kRemainder, Op::kRemainder},
      {Operation::kMinimum, Op::kMinimum},   {Operation::kMaximum, Op::kMaximum},
      {Operation::kLess, Op::kLess},         {Operation::kLessOrEqual, Op::kLessOrEqual},
      {Operation::kNotEqual, Op::kNotEqual}, {Operation::kOr, Op::kOr},
      {Operation::kCall, Op::kCall}};
  return kOperators.at(operation);
}

// The operation in a form that the compiler neither contracts nor approximates, or nothing if it
// needs none. A product is contracted only into a sum.
Expression rounded_operation(const lang::Node& node, const ir::Expressions& operands) {
  const bool divides = node.operation == Operation::kDivide || node.function == "fdivide";
  const bool adds = node.operation == Operation::kAdd || node.operation == Operation::kSubtract;
  if (!is_float(node.type) || (!adds && !divides)) return {};
  const char* const name = divides ? "div" : node.operation == Operation::kAdd ? "add" : "sub";
  return ir::operation(
      divides ? Op::kDivide : value_operator(node.operation), node.type, operands,
      fmt::format("__{}{}_rn", node.type == ScalarType::kFloat64 ? 'd' : 'f', name));
}

class ValueTranslator {
 public:
  ValueTranslator(const std::vector<ir::Buffer>& buffers, ir::Expressions indices,
                  lang::Numerics numerics, const NodeSet& compared)
      : buffers_(buffers), indices_(std::move(indices)), numerics_(numerics), compared_(compared) {}

  Expression operator()(const lang::Expression& source) {
    if (const auto known = seen_.find(source.get()); known != seen_.end()) return known->second;
    ir::Expressions operands;
    for (const lang::Expression& operand : source->operands) operands.push_back((*this)(operand));
    return seen_[source.get()] = build(*source, std::move(operands));
  }

 private:
  Expression build(const lang::Node& node, ir::Expressions operands) const {
    switch (node.operation) {
      case Operation::kConstant:
        return ir::constant(node.type, node.integer, node.real);
      case Operation::kIndex:
        return indices_[node.integer];
      case Operation::kRead:
        return read(buffers_[node.integer], std::move(operands));
      case Operation::kCast:
        return ir::cast(node.type, operands[0]);
      case Operation::kEqual:
        return ir::equals(operands[0], operands[1]);
      case Operation::kNot:
        return ir::negation(operands[0]);
      case Operation::kAnd:
        return operands[0] && operands[1];
      case Operation::kSelect:
        return ir::select(operands[0], operands[1], operands[2]);
      default:
        break;
    }
    if (std::ranges::all_of(operands, [](const Expression& part) { return part->is_index; })) {
      // What could overflow must wrap as an int32 value does.
      Expression index = index_operation(node.operation, operands);
      if (index ? ir::index_type(index->range) == ScalarType::kInt32 : false) return index;
    }
    if (compared_.contains(&node)) {
      if (Expression rounded = rounded_operation(node, operands)) return rounded;
    }
    // CUDA's fast powf is NaN for every negative base.
    const bool needs_sign = node.function == "pow" && node.type == ScalarType::kFloat32 &&
                            numerics_ == lang::Numerics::kFast;
    return ir::operation(value_operator(node.operation), node.type, std::move(operands),
                         needs_sign ? "signed_pow" : node.function);
  }

  static Expression read(const ir::Buffer& buffer, ir::Expressions subscripts) {
    for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
      subscripts[dimension] = ir::clamp(subscripts[dimension], buffer->shape[dimension] - 1);
    }
    return ir::load(buffer, std::move(subscripts));
  }

  const std::vector<ir::Buffer>& buffers_;
  ir::Expressions indices_;
  lang::Numerics numerics_;
  const NodeSet& compared_;
  std::unordered_map<const lang::Node*, Expression> seen_;
};

void order_by_layout(ir::Expressions& axes, const Expression& value) {
  ir::Expressions reads = ir::loads_in(value);
  std::stable_sort(reads.begin(), reads.end(), [](const Expression& left, const Expression& right) {
    return left->buffer->bytes() > right->buffer->bytes();
  });
  // A window moves two axes alike in the largest operand, so the others break ties.
  const auto strides = [&](const Expression& axis) {
    std::vector<int64_t> all;
    for (const Expression& read : reads) {
      if (ir::uses_any(read, axes)) all.push_back(ir::typical_stride(read, axis));
    }
    return all;
  };
  ir::Expressions ordered = axes;
  std::stable_sort(ordered.begin(), ordered.end(),
                   [&](const Expression& left, const Expression& right) {
                     return strides(left) > strides(right);
                   });
  axes = std::move(ordered);
}

Step translate_statement(const lang::Statement& statement, const std::vector<ir::Buffer>& buffers,
                         lang::Numerics numerics, const NodeSet& compared) {
  const ir::Buffer& buffer = buffers[statement.tensor];
  Step step{.tensor = statement.tensor, .reduction = statement.reduction};
  ir::Expressions left;
  ir::Expressions indices;
  for (const lang::Axis& axis : statement.axes) {
    const bool is_left = indices.size() < buffer->shape.size();
    const Expression variable = ir::variable(
        fmt::format("{}_{}{}", buffer->name, is_left ? 'i' : 'r', indices.size()), axis.extent());
    if (is_left) left.push_back(variable);
    if (!is_left && axis.extent() > 1) step.reduced.push_back(variable);
    indices.push_back(variable + axis.begin);
  }
  step.element = ir::load(buffer, left);
  step.value = ValueTranslator(buffers, indices, numerics, compared)(statement.value);
  order_by_layout(step.reduced, step.value);
  if (step.reduced.empty() && step.reduction != lang::Reduction::kNone) {
    const Expression identity = identity_of(step.reduction, buffer->type);
    step.value = combine(step.reduction, identity, step.value);
    step.reduction = lang::Reduction::kNone;
  }
  return step;
}

}  // namespace

std::vector<Step> translate(const lang::Program& program) {
  std::vector<ir::Buffer> buffers;
  buffers.reserve(program.tensors.size());
  for (const lang::Tensor& tensor : program.tensors) {
    buffers.push_back(
        ir::make_buffer(tensor.canonical_name, tensor.type, ir::Space::kGlobal, tensor.shape));
  }
  const NodeSet compared = compared_values(program);
  std::vector<Step> steps;
  steps.reserve(program.statements.size());
  for (const lang::Statement& statement : program.statements) {
    steps.push_back(translate_statement(statement, buffers, program.numerics, compared));
  }
  return steps;
}

}  // namespace tctune::codegen
