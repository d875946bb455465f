#include "tuner/debug/evaluator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "codegen/lang/scalars.h"
#include "proto/error.h"
#include "tuner/reference/builtins.h"

namespace tctune::debug {
namespace {

using lang::Node;
using lang::Operation;

template <typename Type>
Type load(std::string_view data, int64_t offset) {
  Type value;
  std::memcpy(&value, data.data() + offset * sizeof value, sizeof value);
  return value;
}

int64_t integer_at(std::string_view data, ScalarType type, int64_t offset) {
  uint64_t bits = 0;
  std::memcpy(&bits, data.data() + offset * byte_size(type), byte_size(type));
  return lang::normalized({.integer = static_cast<int64_t>(bits)}, type).integer;
}

lang::Scalar scalar_of(const Value& value) {
  return {.integer = value.integer, .real = value.real};
}

bool are_constant(std::span<const Value> operands) {
  return std::ranges::all_of(operands, &Value::is_constant);
}

// A NaN comes from the operands that are NaNs, and an infinity from any that are not finite.
Value result_of(double real, std::span<const Value> operands) {
  Value result = {.real = real, .is_constant = are_constant(operands)};
  if (std::isfinite(real)) return result;
  for (const Value& operand : operands) {
    if ((std::isnan(real) && !std::isnan(operand.real)) || operand.origin <= result.origin)
      continue;
    result.origin = operand.origin;
    result.source = operand.source;
  }
  if (result.origin == Origin::kFinite) {
    result.origin = result.is_constant ? Origin::kConstant : Origin::kMade;
  }
  return result;
}

Value cast(ScalarType from, ScalarType to, const Value& value) {
  const lang::Scalar converted = lang::converted(scalar_of(value), from, to);
  if (!is_float(to)) return {.integer = converted.integer, .is_constant = value.is_constant};
  Value result = result_of(converted.real, std::span(&value, 1));
  // Whoever writes a finite constant does not mean it to overflow.
  if (std::isfinite(value.real) && !std::isfinite(result.real)) result.origin = Origin::kMade;
  return result;
}

}  // namespace

double real_at(std::string_view data, ScalarType type, int64_t offset) {
  if (type == ScalarType::kFloat32) return load<float>(data, offset);
  if (type == ScalarType::kFloat64) return load<double>(data, offset);
  const auto bits = load<uint16_t>(data, offset);
  return type == ScalarType::kFloat16 ? from_float16(bits) : from_bfloat16(bits);
}

Value combine(Operation operation, ScalarType type, const Value& left, const Value& right) {
  const lang::Scalar result = unrounded_result(operation, type, scalar_of(left), scalar_of(right));
  return result_of(normalized(result, type).real, std::array{left, right});
}

int64_t as_subscript(ScalarType type, const Value& value) {
  return static_cast<int64_t>(
      std::min<lang::WideInteger>(lang::widened(value.integer, type), INT64_MAX));
}

Evaluator::Evaluator(const lang::Program& program, const lang::Statement& statement,
                     const Contents& contents, const std::stop_token& stop)
    : program_(program),
      statement_(statement),
      contents_(contents),
      stop_(stop),
      point_(statement.axes.size()) {
  move_to(0);
}

void Evaluator::move_to(int64_t offset) {
  const std::vector<int64_t>& shape = program_.tensors[statement_.tensor].shape;
  std::ranges::transform(statement_.axes, point_.begin(), &lang::Axis::begin);
  for (size_t axis = shape.size(); axis > 0; --axis) {
    point_[axis - 1] = offset % shape[axis - 1];
    offset /= shape[axis - 1];
  }
}

bool Evaluator::advance(std::span<const int> axes) {
  if (stop_.stop_requested()) throw CancelledError();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    ++point_[*axis];
    if (point_[*axis] < statement_.axes[*axis].end) return true;
    point_[*axis] = statement_.axes[*axis].begin;
  }
  return false;
}

const Node& Evaluator::chosen(const Node& select) {
  return *select.operands[evaluate(*select.operands[0]).integer != 0 ? 1 : 2];
}

Value Evaluator::evaluate(const Node& node) {
  const Operation operation = node.operation;
  if (operation == Operation::kConstant) {
    if (is_float(node.type)) return result_of(node.real, {});
    return {.integer = node.integer, .is_constant = true};
  }
  if (operation == Operation::kIndex) return {.integer = point_[node.integer]};
  if (operation == Operation::kRead) return read(node);
  if (operation == Operation::kSelect) {
    const Value condition = evaluate(*node.operands[0]);
    Value value = evaluate(*node.operands[condition.integer != 0 ? 1 : 2]);
    value.is_constant = value.is_constant && condition.is_constant;
    return value;
  }

  std::array<Value, 4> room;  // no builtin takes more
  const std::span<Value> operands = std::span(room).first(node.operands.size());
  for (size_t position = 0; position < operands.size(); ++position) {
    operands[position] = evaluate(*node.operands[position]);
  }
  const ScalarType from = node.operands.front()->type;
  const Value& left = operands.front();
  const Value& right = operands.back();
  if (operation == Operation::kCast) return cast(from, node.type, left);
  if (operation == Operation::kCall) return result_of(call(node, operands), operands);
  if (is_float(node.type)) return combine(operation, node.type, left, right);
  const lang::Scalar result = unrounded_result(operation, from, scalar_of(left), scalar_of(right));
  return {.integer = normalized(result, node.type).integer, .is_constant = are_constant(operands)};
}

Value Evaluator::read(const Node& node) {
  const auto tensor = static_cast<int>(node.integer);
  const std::vector<int64_t>& shape = program_.tensors[tensor].shape;
  int64_t offset = 0;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    const Node& subscript = *node.operands[dimension];
    offset = offset * shape[dimension] +
             std::clamp<int64_t>(as_subscript(subscript.type, evaluate(subscript)), 0,
                                 shape[dimension] - 1);
  }
  if (!is_float(node.type)) {
    return {.integer = integer_at(contents_[tensor], node.type, offset),
            .source = {tensor, offset}};
  }
  const double real = real_at(contents_[tensor], node.type, offset);
  return {.real = real,
          .origin = std::isfinite(real) ? Origin::kFinite : Origin::kInherited,
          .source = {tensor, offset}};
}

double Evaluator::call(const Node& node, std::span<const Value> operands) {
  const auto [builtin, is_new] = builtins_.try_emplace(&node);
  if (is_new) builtin->second = reference::find_builtin(node.function);
  std::array<double, 4> reals{};
  std::ranges::transform(operands, reals.begin(), &Value::real);
  return reference::call_builtin(builtin->second, node.type == ScalarType::kFloat32 ? 1 : 0,
                                 reals[0], reals[1], reals[2], reals[3]);
}

}  // namespace tctune::debug
