#include "tuner/reference/translate.h"

#include <algorithm>
#include <span>
#include <utility>

#include "tuner/reference/builtins.h"
#include "tuner/reference/elements.h"

namespace tctune::reference {
namespace {

using Halide::cast;
using Halide::select;
using Halide::Internal::make_const;
using lang::Node;
using lang::Operation;

// Whether the statement ends by rounding, which a kernel that fuses it may leave out.
bool rounds_when_stored(const lang::Statement& statement) {
  const Node& top = *statement.value;
  return statement.reduction == lang::Reduction::kNone && top.operation == Operation::kCast &&
         (is_half_precision(top.type) ||
          (top.type == ScalarType::kFloat32 && top.operands[0]->type == ScalarType::kFloat64));
}

bool is_narrow(const Node& node) {
  return node.operation == Operation::kCast && is_half_precision(node.operands[0]->type);
}

// Arithmetic that cannot wrap stays in the form in which Halide recognises dense accesses.
Expr plain_arithmetic(Operation operation, const Expr& a, const Expr& b) {
  switch (operation) {
    case Operation::kNegate:
      return -a;
    case Operation::kAdd:
      return a + b;
    case Operation::kSubtract:
      return a - b;
    case Operation::kMultiply:
      return a * b;
    case Operation::kDivide:
      return a / b;
    case Operation::kRemainder:
      return a % b;
    default:
      return apply(operation, a, b);
  }
}

Expr clamped(const Expr& subscript, ScalarType type, int64_t extent) {
  const Expr number = subscript.type().is_bool() ? cast<uint8_t>(subscript) : subscript;
  const auto last = static_cast<int64_t>(std::min<double>(extent - 1, range_of_type(type).high));
  const Expr inside = clamp(number, make_const(number.type(), 0), make_const(number.type(), last));
  if (number.type().bits() < 32 || type == ScalarType::kInt32) return cast<int32_t>(inside);
  // Bounds inference sees neither through a narrowing cast nor a clamp that the simplifier drops.
  return clamp(convert(inside, ScalarType::kInt32), 0, static_cast<int32_t>(last));
}

Expr call_by_name(const std::string& name, const std::vector<Bounded>& operands) {
  std::vector<Expr> arguments;
  arguments.reserve(operands.size());
  for (const Bounded& operand : operands) arguments.push_back(operand.value);
  if (name == "fabs") return absolute(arguments[0]);
  if (name == "fmin") return apply(Operation::kMinimum, arguments[0], arguments[1]);
  if (name == "fmax") return apply(Operation::kMaximum, arguments[0], arguments[1]);
  if (name == "fdivide") return arguments[0] / arguments[1];
  return call(find_builtin(name), arguments);
}

}  // namespace

bool suits_tensor_cores(const Context& context, const lang::Statement& statement,
                        const Node& node) {
  if (statement.reduction != lang::Reduction::kSum || node.operation != Operation::kMultiply ||
      node.type != ScalarType::kFloat32) {
    return false;
  }
  const std::set<int> left = axes_of(*node.operands[0]);
  const std::set<int> right = axes_of(*node.operands[1]);
  const int rank = rank_of(context.program, statement);
  const auto is_reduced = [&](int axis) { return axis >= rank; };
  if (left == right || std::ranges::none_of(left, is_reduced) ||
      std::ranges::none_of(right, is_reduced)) {
    return false;
  }
  return context.program.numerics != lang::Numerics::kStrict ||
         (any_node(*node.operands[0], is_narrow) && any_node(*node.operands[1], is_narrow));
}

std::string pipeline_key(const Context& context, const lang::Statement& statement,
                         const StatementForm& form) {
  std::string key = form.text;
  if (!context.with_errors) return key;
  const auto note = [&](bool fact) { key += fact ? '1' : '0'; };
  for (const int tensor : std::span(form.tensors).subspan(1)) {
    const bool has_tolerances = context.tensors[tensor].has_tolerances;
    note(has_tolerances);
    note(has_tolerances && rounds_when_stored(*context.dataflow.writer_of(tensor)));
  }
  if (statement.reduction == lang::Reduction::kSum) {
    note(context.dataflow.has_random_signs(statement, context.symmetric_inputs));
    note(context.dataflow.follows_position(*statement.value));
  }
  return key;
}

std::vector<Expr> stored_form(const Context& context, const lang::Statement& statement,
                              const Bounded& result, const Bounded& unrounded) {
  const ScalarType type = statement.value->type;
  const Expr value = to_storage(result.value, type);
  const bool notes_rounding = context.with_errors && rounds_when_stored(statement);
  if (!result.error.defined() && !notes_rounding) return {value};
  // The margin is for the roundings of the error's own arithmetic.
  const Expr error = or_unbounded(result.error_or_zero()) * real(1 + 0x1p-20);
  const Expr tolerance = cast(storage_type(tolerance_type(type)), error);
  if (!notes_rounding) return {value, tolerance};
  const Expr lost_digits =
      is_nonzero(unrounded.error_or_zero() + gap(unrounded.value, result.value));
  return {value, select(lost_digits, negate(tolerance), tolerance)};
}

Translator::Translator(const Context& context, const lang::Statement& statement,
                       std::vector<Expr> indices)
    : context_(context),
      statement_(statement),
      indices_(std::move(indices)),
      arithmetic_(statement) {}

const Bounded& Translator::translate(const Node& node) {
  if (const auto found = done_.find(&node); found != done_.end()) return found->second;
  std::vector<Bounded> operands;
  operands.reserve(node.operands.size());
  for (size_t position = 0; position < node.operands.size(); ++position) {
    operands.push_back(operand_of(node, position));
  }
  if (node.operation == Operation::kRead) return done_[&node] = read(node, operands);
  const Expr value = value_of(node, operands);
  if (!context_.with_errors) return done_[&node] = {value};
  return done_[&node] = {value, error_of(node, value, operands, context_.program.numerics)};
}

Bounded Translator::operand_of(const Node& user, size_t position) {
  const Node& operand = *user.operands[position];
  const bool may_be_tf32 = context_.with_errors &&
                           context_.program.numerics != lang::Numerics::kStrict &&
                           !is_narrow(operand) && suits_tensor_cores(context_, statement_, user);
  return may_be_tf32 ? as_tf32(translate(operand)) : translate(operand);
}

Expr Translator::value_of(const Node& node, const std::vector<Bounded>& operands) const {
  const Halide::Type type = value_type(node.type);
  if (node.operation == Operation::kIndex) return indices_[node.integer];
  if (node.operation == Operation::kConstant) {
    return type.is_float() ? real(node.real, type) : make_const(type, node.integer);
  }
  const Expr& a = operands.front().value;
  const Expr& b = operands.back().value;
  if (arithmetic_.range(node)) return plain_arithmetic(node.operation, a, b);
  switch (node.operation) {
    case Operation::kCast:
      return convert(a, node.type);
    case Operation::kNegate:
      return negate(a);
    case Operation::kNot:
      return !a;
    case Operation::kAnd:
      return a && b;
    case Operation::kOr:
      return a || b;
    case Operation::kSelect:
      return choose(a, operands[1].value, b);
    case Operation::kCall:
      return call_by_name(node.function, operands);
    default:
      return apply(node.operation, a, b);
  }
}

Bounded Translator::read(const Node& node, const std::vector<Bounded>& subscripts) const {
  const lang::Tensor& tensor = context_.program.tensors[node.integer];
  std::vector<Expr> position;
  Expr doubt;
  for (size_t dimension = subscripts.size(); dimension-- > 0;) {
    const Node& subscript = *node.operands[dimension];
    const auto& [index, error] = subscripts[dimension];
    const int64_t extent = tensor.shape[dimension];
    const auto range = arithmetic_.range(subscript);
    const bool is_inside = range && range->within({0, static_cast<double>(extent - 1)});
    position.push_back(is_inside ? index : clamped(index, subscript.type, extent));
    if (error.defined()) doubt = doubt.defined() ? doubt + error : error;
  }
  const TensorParameters& parameters = context_.tensors[node.integer];
  Bounded result = {from_storage(parameters.values(position), tensor.type)};
  if (parameters.has_tolerances) {
    const Expr tolerance = parameters.tolerances(position);
    result.error = widen(absolute(tolerance));
    if (rounds_when_stored(*context_.dataflow.writer_of(node.integer))) {
      // A fused kernel may round later, at another scale, or not at all.
      const Expr ulp =
          real(2 * unit_roundoff(tensor.type)) * (finite_size(result.value) + result.error) +
          real(underflow_loss(tensor.type, context_.program.numerics));
      result.error += select(bits_of(tolerance) < 0, ulp, real(0));
    }
  }
  if (doubt.defined()) result.error = select(is_nonzero(doubt), infinity(), result.error_or_zero());
  return result;
}

}  // namespace tctune::reference
