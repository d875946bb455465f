#include "codegen/onnx/index_arithmetic.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "codegen/lang/limits.h"

namespace tctune::onnx {
namespace {

int64_t floor_divide(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

bool has_index_operands(const Term& term) {
  return std::ranges::all_of(term.operands,
                             [](const Expression& operand) { return operand->is_index; });
}

bool has_positive_divisor(const Term& term) {
  return is_literal(term.operands[1]) && term.operands[1]->low > 0;
}

std::optional<std::pair<int64_t, int64_t>> range_of(const Term& term) {
  if (term.operation == Operation::kConstant) return {{term.number.integer, term.number.integer}};
  if (term.operation == Operation::kIndex) {
    return {{0, std::max<int64_t>(term.number.integer - 1, 0)}};
  }
  if (term.operands.empty() || !has_index_operands(term)) return std::nullopt;
  const Term& left = *term.operands.front().get();
  const Term& right = *term.operands.back().get();
  switch (term.operation) {
    case Operation::kNegate:
      return {{-left.high, -left.low}};
    case Operation::kAdd:
      return {{left.low + right.low, left.high + right.high}};
    case Operation::kSubtract:
      return {{left.low - right.high, left.high - right.low}};
    case Operation::kMultiply:
      return std::minmax({left.low * right.low, left.low * right.high, left.high * right.low,
                          left.high * right.high});
    case Operation::kDivide:
      if (!has_positive_divisor(term)) return std::nullopt;
      return {{floor_divide(left.low, right.low), floor_divide(left.high, right.low)}};
    case Operation::kRemainder:
      if (!has_positive_divisor(term)) return std::nullopt;
      return {{0, right.low - 1}};
    case Operation::kMinimum:
      return {{std::min(left.low, right.low), std::min(left.high, right.high)}};
    case Operation::kMaximum:
      return {{std::max(left.low, right.low), std::max(left.high, right.high)}};
    default:
      return std::nullopt;
  }
}

Expression number(int64_t value) { return Expression(0) + value; }

Expression unsimplified(Operation operation, Expressions operands) {
  return Expression(Term{.operation = operation, .operands = std::move(operands)});
}

// A constant plus multiples of parts that are not sums.
struct Sum {
  struct Part {
    Expression value;
    int64_t factor;
  };
  std::vector<Part> parts;
  int64_t constant = 0;

  void add(const Expression& value, int64_t factor) {
    const Expressions& operands = value->operands;
    if (is_literal(value)) {
      constant += factor * value->low;
    } else if (value->operation == Operation::kNegate) {
      add(operands[0], -factor);
    } else if (value->operation == Operation::kAdd || value->operation == Operation::kSubtract) {
      add(operands[0], factor);
      add(operands[1], value->operation == Operation::kAdd ? factor : -factor);
    } else if (value->operation == Operation::kMultiply &&
               std::ranges::any_of(operands, is_literal)) {
      const size_t fixed = is_literal(operands[0]) ? 0 : 1;
      add(operands[1 - fixed], factor * operands[fixed]->low);
    } else if (Part* known = find(value)) {
      known->factor += factor;
    } else {
      parts.push_back({value, factor});
    }
  }

  Part* find(const Expression& value) {
    const auto found =
        std::ranges::find_if(parts, [&](const Part& part) { return same(part.value, value); });
    return found == parts.end() ? nullptr : &*found;
  }

  // Finds one pair d * (x / d) + x % d, and makes it x.
  bool join_digits() {
    for (Part& low : parts) {
      if (low.factor == 0 || low.value->operation != Operation::kRemainder) continue;
      const Expression whole = low.value->operands[0];
      const Expression& divisor = low.value->operands[1];
      Part* high = find(whole / divisor);
      if (high == nullptr || high->factor != low.factor * divisor->low) continue;
      high->factor = 0;
      add(whole, std::exchange(low.factor, 0));
      return true;
    }
    return false;
  }

  Expression expression() const {
    std::optional<Expression> total;
    const auto append = [&](const Expression& value, bool is_negative) {
      if (total) {
        total = unsimplified(is_negative ? Operation::kSubtract : Operation::kAdd, {*total, value});
      } else {
        total = is_negative ? unsimplified(Operation::kNegate, {value}) : value;
      }
    };
    const auto append_parts = [&](int64_t sign) {
      for (const auto& [value, factor] : parts) {
        if (factor == sign) append(value, sign < 0);
        if (factor * sign > 1) {
          append(unsimplified(Operation::kMultiply, {number(factor * sign), value}), sign < 0);
        }
      }
    };
    append_parts(1);
    const bool constant_leads = !total && constant != 0;
    if (constant_leads) total = number(constant);
    append_parts(-1);
    if (!constant_leads && constant != 0) append(number(std::abs(constant)), constant < 0);
    return total ? *total : number(0);
  }
};

Expression simplify_sum(const Expression& value) {
  Sum sum;
  sum.add(value, 1);
  while (sum.join_digits()) {
  }
  return sum.expression();
}

Expression simplify_division(const Expression& value) {
  const int64_t divisor = value->operands[1]->low;
  Sum all;
  all.add(value->operands[0], 1);
  Sum quotient;
  Sum remainder;
  for (const auto& [part, factor] : all.parts) {
    if (factor % divisor == 0) {
      quotient.add(part, factor / divisor);
    } else {
      remainder.add(part, factor);
    }
  }
  if (all.constant % divisor == 0) {
    quotient.constant = all.constant / divisor;
  } else {
    remainder.constant = all.constant;
  }
  const Expression rest = remainder.expression();
  if (!rest->is_index) return value;
  const int64_t period = floor_divide(rest->low, divisor);
  const bool stays = period == floor_divide(rest->high, divisor);
  if (value->operation == Operation::kRemainder) {
    return stays ? rest - period * divisor
                 : unsimplified(Operation::kRemainder, {rest, number(divisor)});
  }
  if (stays) {
    quotient.constant += period;
  } else if (rest->operation == Operation::kDivide &&
             rest->operands[1]->low * divisor <= lang::kMaxDimension) {
    quotient.add(rest->operands[0] / (rest->operands[1]->low * divisor), 1);
  } else {
    quotient.add(unsimplified(Operation::kDivide, {rest, number(divisor)}), 1);
  }
  return quotient.expression();
}

}  // namespace

void find_range(Term& term) {
  if (term.type != ScalarType::kInt32) return;
  const std::optional<std::pair<int64_t, int64_t>> range = range_of(term);
  term.is_index =
      range && range->first >= -lang::kMaxDimension && range->second <= lang::kMaxDimension;
  if (term.is_index) std::tie(term.low, term.high) = *range;
}

Expression simplify_index(const Expression& value) {
  if (value->operands.empty() || !has_index_operands(*value.get())) return value;
  if (value->type != ScalarType::kBool && !value->is_index) return value;
  const Expression& left = value->operands.front();
  const Expression& right = value->operands.back();
  switch (value->operation) {
    case Operation::kDivide:
    case Operation::kRemainder:
      return simplify_division(value);
    case Operation::kMinimum:
      return left->high <= right->low ? left : right->high <= left->low ? right : value;
    case Operation::kMaximum:
      return left->high <= right->low ? right : right->high <= left->low ? left : value;
    case Operation::kLess:
      return left->high < right->low    ? truth(true)
             : left->low >= right->high ? truth(false)
                                        : value;
    case Operation::kLessOrEqual:
      return left->high <= right->low  ? truth(true)
             : left->low > right->high ? truth(false)
                                       : value;
    case Operation::kEqual:
    case Operation::kNotEqual:
      return value;
    default:
      return simplify_sum(value);
  }
}

}  // namespace tctune::onnx
