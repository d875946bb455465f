#include "codegen/onnx/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "codegen/onnx/evaluation.h"
#include "codegen/onnx/index_arithmetic.h"
#include "proto/error.h"

namespace tctune::onnx {
namespace {

constexpr int64_t kLargestCountedSize = int64_t{1} << 40;

Expression typed(const Expression& value, ScalarType type) {
  if (!value->is_loose) return value;
  const Number number = converted(value->number, value->type, type);
  if (!is_float(type) && number.integer != value->number.integer) {
    throw InputError(fmt::format("its arithmetic needs the number {}, which is too large for {}",
                                 value->number.integer, dtype_name(type)));
  }
  return literal(type, number);
}

Expression typed(const Expression& value) {
  return typed(value, is_float(value->type) ? ScalarType::kFloat32 : ScalarType::kInt32);
}

// Gives the operands from `first` on one type, and returns it.
ScalarType unify(Expressions& operands, size_t first) {
  const auto begin = operands.begin() + static_cast<int64_t>(first);
  const auto firm =
      std::find_if(begin, operands.end(), [](const Expression& one) { return !one->is_loose; });
  const ScalarType type = typed(firm == operands.end() ? operands.back() : *firm)->type;
  for (auto operand = begin; operand != operands.end(); ++operand) {
    *operand = typed(*operand, type);
    if ((*operand)->type != type) throw std::logic_error("operands of different types");
  }
  return type;
}

Expression folded(Term term) {
  Expression value(std::move(term));
  if (!value->is_known || !std::ranges::all_of(value->operands, is_literal)) return value;
  const Number number = evaluate(value);
  return has_literal(value->type, number) ? literal(value->type, number) : value;
}

bool is_one(const Expression& value) {
  return is_literal(value) && (value->number.integer == 1 || value->number.real == 1);
}

// For an operation that one constant operand settles.
std::optional<Expression> shortened(Operation operation, const Expressions& operands) {
  const Expression& first = operands.front();
  const Expression& last = operands.back();
  switch (operation) {
    case Operation::kSelect:
      if (is_literal(first)) return operands[is_one(first) ? 1 : 2];
      break;
    case Operation::kAnd:
    case Operation::kOr:
      if (is_literal(first)) return is_one(first) == (operation == Operation::kAnd) ? last : first;
      if (is_literal(last)) return is_one(last) == (operation == Operation::kAnd) ? first : last;
      break;
    case Operation::kMultiply:
      if (is_one(first)) return last;
      [[fallthrough]];
    case Operation::kDivide:
      if (is_one(last)) return first;
      break;
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace

Expression::Expression(Term term) {
  if (term.operation == Operation::kRead) {
    term.reads = true;
    term.reads_weights = term.storage->is_weight;
    term.is_known = term.storage->contents.has_value();
  }
  if (term.operation == Operation::kCall) term.is_known = can_evaluate(term.name);
  for (const Expression& operand : term.operands) {
    term.size = std::min(term.size + operand->size, kLargestCountedSize);
    term.reads |= operand->reads;
    term.reads_weights |= operand->reads_weights;
    term.is_known &= operand->is_known;
  }
  find_range(term);
  term_ = std::make_shared<Term>(std::move(term));
}

Expression Expression::loose(ScalarType type, Number number) {
  return Expression(Term{.type = type, .number = normalized(number, type), .is_loose = true});
}

Expression axis(std::string name, int64_t extent) {
  checked_count({extent});
  return Expression(
      Term{.operation = Operation::kIndex, .number = {.integer = extent}, .name = std::move(name)});
}

bool has_literal(ScalarType type, Number number) {
  return type != ScalarType::kFloat64 || std::isnan(number.real) ||
         static_cast<float>(number.real) == number.real ||
         (std::abs(number.real) < 0x1p63 && std::trunc(number.real) == number.real);
}

Expression literal(ScalarType type, Number number) {
  return Expression(Term{.type = type, .number = normalized(number, type)});
}

Expression identity_of(Reduction reduction, ScalarType type) {
  if (reduction == Reduction::kProduct) return cast(type, 1);
  if (reduction != Reduction::kMinimum && reduction != Reduction::kMaximum) return literal(type);
  return cast(type, reduction == Reduction::kMinimum ? infinity() : -infinity());
}

Expression infinity() { return std::numeric_limits<double>::infinity(); }

Expression read(const Storage& storage, Expressions subscripts) {
  for (Expression& subscript : subscripts) subscript = typed(subscript);
  Term term{.operation = Operation::kRead,
            .type = storage.type,
            .operands = std::move(subscripts),
            .storage = &storage};
  return storage.is_weight ? Expression(std::move(term)) : folded(std::move(term));
}

Expression cast(ScalarType type, const Expression& value) {
  if (value->type == type && !value->is_loose) return value;
  return folded({.operation = Operation::kCast, .type = type, .operands = {value}});
}

Expression widened(const Expression& value) {
  return is_half_precision(value->type) ? cast(ScalarType::kFloat32, value) : value;
}

Expression builtin(const std::string& name, Expressions operands) {
  const ScalarType type = unify(operands, 0);
  if (!is_float(type) || is_half_precision(type)) throw std::logic_error("a builtin's type");
  return folded(
      {.operation = Operation::kCall, .type = type, .operands = std::move(operands), .name = name});
}

Expression apply(Operation operation, Expressions operands) {
  if (operation == Operation::kNegate && operands[0]->is_loose) {
    const Number number = operands[0]->number;
    return is_float(operands[0]->type) ? Expression(-number.real) : Expression(-number.integer);
  }
  ScalarType type = unify(operands, operation == Operation::kSelect ? 1 : 0);
  if (operation >= Operation::kLess && operation <= Operation::kOr) type = ScalarType::kBool;
  if (const std::optional<Expression> shorter = shortened(operation, operands)) return *shorter;
  const Expression value =
      folded({.operation = operation, .type = type, .operands = std::move(operands)});
  return simplify_index(value);
}

Expression operator-(const Expression& value) { return apply(Operation::kNegate, {value}); }
Expression operator+(const Expression& left, const Expression& right) {
  return apply(Operation::kAdd, {left, right});
}
Expression operator-(const Expression& left, const Expression& right) {
  return apply(Operation::kSubtract, {left, right});
}
Expression operator*(const Expression& left, const Expression& right) {
  return apply(Operation::kMultiply, {left, right});
}
Expression operator/(const Expression& left, const Expression& right) {
  return apply(Operation::kDivide, {left, right});
}
Expression operator%(const Expression& left, const Expression& right) {
  return apply(Operation::kRemainder, {left, right});
}
Expression operator<(const Expression& left, const Expression& right) {
  return apply(Operation::kLess, {left, right});
}
Expression operator<=(const Expression& left, const Expression& right) {
  return apply(Operation::kLessOrEqual, {left, right});
}
Expression operator>(const Expression& left, const Expression& right) { return right < left; }
Expression operator>=(const Expression& left, const Expression& right) { return right <= left; }
Expression operator!(const Expression& value) { return apply(Operation::kNot, {value}); }
Expression operator&&(const Expression& left, const Expression& right) {
  return apply(Operation::kAnd, {left, right});
}
Expression operator||(const Expression& left, const Expression& right) {
  return apply(Operation::kOr, {left, right});
}
Expression equal(const Expression& left, const Expression& right) {
  return apply(Operation::kEqual, {left, right});
}
Expression unequal(const Expression& left, const Expression& right) {
  return apply(Operation::kNotEqual, {left, right});
}
Expression least(const Expression& left, const Expression& right) {
  return apply(Operation::kMinimum, {left, right});
}
Expression greatest(const Expression& left, const Expression& right) {
  return apply(Operation::kMaximum, {left, right});
}
Expression select(const Expression& condition, const Expression& yes, const Expression& no) {
  return apply(Operation::kSelect, {condition, yes, no});
}

Expression truth(bool value) { return literal(ScalarType::kBool, {.integer = value ? 1 : 0}); }

Expression is_nan(const Expression& value) {
  return is_float(value->type) ? unequal(value, value) : truth(false);
}

Expression absolute(const Expression& value) {
  if (is_float(value->type)) return builtin("fabs", {value});
  return is_signed_integer(value->type) ? select(value < 0, -value, value) : value;
}

Expression substitute(const Expression& value, const Expressions& axes,
                      const Expressions& replacements) {
  if (value->operation == Operation::kIndex) {
    const auto found = std::ranges::find(axes, value.get(), &Expression::get);
    return found == axes.end() ? value : typed(replacements.at(found - axes.begin()));
  }
  if (value->operands.empty()) return value;
  Expressions operands = value->operands;
  for (Expression& operand : operands) operand = substitute(operand, axes, replacements);
  switch (value->operation) {
    case Operation::kRead:
      return read(*value->storage, std::move(operands));
    case Operation::kCast:
      return cast(value->type, operands[0]);
    case Operation::kCall:
      return builtin(value->name, std::move(operands));
    default:
      return apply(value->operation, std::move(operands));
  }
}

bool uses(const Expression& value, const Expression& axis) {
  return value.get() == axis.get() ||
         std::ranges::any_of(value->operands,
                             [&](const Expression& operand) { return uses(operand, axis); });
}

bool same(const Expression& left, const Expression& right) {
  if (left.get() == right.get()) return true;
  return left->operation == right->operation && left->operation != Operation::kIndex &&
         left->type == right->type && left->size == right->size &&
         left->number.integer == right->number.integer && left->number.real == right->number.real &&
         left->name == right->name && left->storage == right->storage &&
         std::ranges::equal(left->operands, right->operands, same);
}

void collect_reads(const Expression& value, std::vector<const Storage*>& storages) {
  if (!value->reads) return;
  if (value->storage != nullptr) storages.push_back(value->storage);
  for (const Expression& operand : value->operands) collect_reads(operand, storages);
}

}  // namespace tctune::onnx
