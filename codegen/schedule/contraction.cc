#include "codegen/schedule/contraction.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "codegen/ir/access.h"
#include "codegen/ir/index.h"

namespace tctune::codegen {
namespace {

using ir::Expression;
using ir::Op;

// Each operand takes a tile of shared memory and a fragment in registers.
constexpr size_t kMostOperands = 6;
constexpr int64_t kInterleavedTerms = 4;

bool includes(const ir::Expressions& whole, const ir::Expressions& part) {
  return std::ranges::all_of(part,
                             [&](const Expression& axis) { return ir::contains(whole, axis); });
}

// Sorts the left axes into groups by the reads that they move.
bool classify_axes(const Step& step, const ir::Expressions& left_axes, Contraction& contraction) {
  std::vector<ir::Expressions> moved_by;
  for (const Expression& read : ir::loads_in(step.value)) {
    if (!ir::uses_any(read, step.reduced)) continue;
    std::erase_if(moved_by.emplace_back(left_axes),
                  [&](const Expression& axis) { return !ir::uses(read, axis); });
  }
  std::stable_sort(moved_by.begin(), moved_by.end(),
                   [](const auto& left, const auto& right) { return left.size() > right.size(); });
  const auto second = std::find_if(moved_by.begin(), moved_by.end(),
                                   [&](const auto& axes) { return !includes(moved_by[0], axes); });
  if (second == moved_by.end()) return false;
  for (const ir::Expressions& axes : moved_by) {
    if (!includes(moved_by[0], axes) && !includes(*second, axes)) return false;
  }
  bool innermost_is_row = false;
  for (const Expression& axis : left_axes) {
    const bool in_first = ir::contains(moved_by[0], axis);
    if (in_first == ir::contains(*second, axis)) {
      contraction.batch.push_back(axis);
    } else {
      (in_first ? contraction.rows : contraction.columns).push_back(axis);
      innermost_is_row = in_first;
    }
  }
  if (innermost_is_row) std::swap(contraction.rows, contraction.columns);
  return true;
}

// The parts of a condition that do not depend on `axes`.
Expression conjuncts_without(const Expression& condition, const ir::Expressions& axes) {
  if (condition->op != Op::kAnd)
    return ir::uses_any(condition, axes) ? ir::boolean(true) : condition;
  return conjuncts_without(condition->operands[0], axes) &&
         conjuncts_without(condition->operands[1], axes);
}

// The smallest stride among `axes`, and of equals the one that runs longest.
std::pair<int64_t, int64_t> locality(const Expression& read, const ir::Expressions& axes) {
  std::pair<int64_t, int64_t> best = {std::numeric_limits<int64_t>::max(), 0};
  for (const Expression& axis : axes) {
    const int64_t stride = ir::typical_stride(read, axis);
    if (stride > 0) best = std::min(best, {stride, -ir::extent_of(axis)});
  }
  return best;
}

Expression operand_for(const Expression& node, const Expression& guard, Side side,
                       Contraction& contraction) {
  // The operand is computed before the term chooses a branch, so it takes the guard along. What
  // the guard says of the other side cannot apply, since one read serves that whole side.
  const Expression own_guard =
      conjuncts_without(guard, side == Side::kRows ? contraction.columns : contraction.rows);
  const Expression value =
      node->has_load ? ir::select(own_guard, node, ir::zero(node->type)) : node;
  for (const Operand& operand : contraction.operands) {
    if (operand.value == value) return operand.placeholder;
  }
  const std::string name = "operand" + std::to_string(contraction.operands.size());
  const Expression read = main_read(value);
  const bool runs_along_depth =
      static_cast<bool>(read) &&
      locality(read, contraction.depth) < locality(read, contraction.axes_of(side));
  contraction.operands.push_back(
      {ir::named_value(name, node->type), value, side, runs_along_depth});
  return contraction.operands.back().placeholder;
}

// Replaces the largest parts of `node` that belong to one side.
Expression extract_operands(const Expression& node, const Expression& guard,
                            Contraction& contraction) {
  if (node->is_index || !ir::uses_any(node, contraction.depth)) return node;
  if (!ir::uses_any(node, contraction.columns)) {
    return operand_for(node, guard, Side::kRows, contraction);
  }
  if (!ir::uses_any(node, contraction.rows)) {
    return operand_for(node, guard, Side::kColumns, contraction);
  }
  ir::Expressions operands;
  for (const Expression& operand : node->operands) {
    Expression inner = guard;
    if (node->op == Op::kSelect && !operands.empty()) {
      inner = guard && (operands.size() == 1 ? node->operands[0] : ir::negation(node->operands[0]));
    }
    operands.push_back(extract_operands(operand, inner, contraction));
  }
  return ir::with_operands(node, std::move(operands));
}

// Where two operands are contiguous along different axes of the reduction, a step should take a few
// terms of each. So the outer of the two gives up its lowest digit, which moves in beside the
// inner.
void interleave_depth(Contraction& contraction) {
  ir::Expressions& depth = contraction.depth;

  const auto is_contiguous = [&](const Expression& axis) {
    return ir::extent_of(axis) % kInterleavedTerms == 0 &&
           std::ranges::any_of(contraction.operands, [&](const Operand& operand) {
             return operand.runs_along_depth &&
                    ir::typical_stride(main_read(operand.value), axis) == 1;
           });
  };
  const auto found = std::find_if(depth.begin(), depth.end() - 1, is_contiguous);
  if (found == depth.end() - 1 || !is_contiguous(depth.back())) return;
  ir::Substitution digits;
  ir::Expressions low_digits;
  for (Expression* axis : {&*found, &depth.back()}) {
    const Expression high =
        ir::variable((*axis)->name + "_high", ir::extent_of(*axis) / kInterleavedTerms);
    low_digits.push_back(ir::variable((*axis)->name + "_low", kInterleavedTerms));
    digits.emplace_back(*axis, high * kInterleavedTerms + low_digits.back());
    *axis = high;
  }
  std::erase_if(depth, [](const Expression& axis) { return ir::extent_of(axis) == 1; });
  depth.insert(depth.end(), low_digits.begin(), low_digits.end());
  contraction.term = ir::substitute(contraction.term, digits);
  for (Operand& operand : contraction.operands)
    operand.value = ir::substitute(operand.value, digits);
}

// A float32 value as the `type` that holds it exactly; or nothing.
Expression narrowed(const Expression& value, ScalarType type) {
  if (value->type == type) return value;
  if (value->op == Op::kCast) {
    return value->operands[0]->type == type ? value->operands[0] : Expression();
  }
  if (value->op == Op::kConstant) return value->real == 0 ? ir::zero(type) : Expression();
  if (value->op != Op::kSelect) return {};
  const Expression yes = narrowed(value->operands[1], type);
  const Expression no = narrowed(value->operands[2], type);
  return !yes || !no ? Expression() : ir::select(value->operands[0], yes, no);
}

std::optional<Contraction> over_axes(const Step& step, const ir::Expressions& left_axes) {
  Contraction contraction{.depth = step.reduced, .reduction = step.reduction};
  if (!classify_axes(step, left_axes, contraction)) return std::nullopt;
  contraction.term = extract_operands(step.value, ir::boolean(true), contraction);
  if (contraction.operands.size() > kMostOperands) return std::nullopt;
  if (contraction.depth.size() > 1) interleave_depth(contraction);
  return contraction;
}

// A proper divisor of the axis's extent at which the value divides it, or else 1.
int64_t base_of(const Expression& axis, const Expression& value) {
  int64_t base = 1;
  ir::visit(value, [&](const Expression& node) {
    if (base == 1 && (node->op == Op::kQuotient || node->op == Op::kModulo)) {
      const int64_t stride = ir::stride_of(node->operands[0], axis).value_or(0);
      const int64_t period = node->integer / std::gcd(node->integer, stride);
      if (period < ir::extent_of(axis) && ir::extent_of(axis) % period == 0) base = period;
    }
    return base == 1;
  });
  return base;
}

// A read at f / 32 moves with only the high digit of f, so the low one can be a side of the tile,
// as in a grouped convolution. Likewise a read at y % 2 leaves the high digit free.
std::optional<Contraction> over_digits(Step step, const ir::Expressions& left_axes) {
  ir::Expressions axes;
  ir::Substitution digits;
  for (const Expression& axis : left_axes) {
    const int64_t base = base_of(axis, step.value);
    if (base == 1) {
      axes.push_back(axis);
      continue;
    }
    const Expression high = ir::variable(axis->name + "_high", ir::extent_of(axis) / base);
    const Expression low = ir::variable(axis->name + "_low", base);
    axes.insert(axes.end(), {high, low});
    digits.emplace_back(axis, high * base + low);
  }
  if (digits.empty()) return std::nullopt;
  step.value = ir::substitute(step.value, digits);
  std::optional<Contraction> contraction = over_axes(step, axes);
  if (contraction) contraction->digits = std::move(digits);
  return contraction;
}

}  // namespace

Expression main_read(const Expression& value) {
  Expression largest;
  ir::visit_guarded_loads(value, [&](const Expression& read, const Expression&) {
    if (!largest || read->buffer->bytes() > largest->buffer->bytes()) largest = read;
  });
  return largest;
}

std::optional<Contraction> find_contraction(const Step& step, const ir::Expressions& left_axes) {
  std::optional<Contraction> plain = over_axes(step, left_axes);
  std::optional<Contraction> cut = over_digits(step, left_axes);
  if (cut && (!plain || volume_of(cut->batch) < volume_of(plain->batch))) return cut;
  return plain;
}

std::optional<Contraction> for_tensor_cores(Contraction contraction, int compute_capability,
                                            bool allows_tf32) {
  const Expression& term = contraction.term;
  std::vector<Operand>& operands = contraction.operands;
  if (contraction.reduction != lang::Reduction::kSum || term->op != Op::kMultiply ||
      term->type != ScalarType::kFloat32 || operands.size() != 2 ||
      term->operands != ir::Expressions{operands[0].placeholder, operands[1].placeholder} ||
      operands[0].side == operands[1].side) {
    return std::nullopt;
  }
  if (operands[0].side != Side::kRows) std::swap(operands[0], operands[1]);
  std::vector<ScalarType> types;
  if (compute_capability >= 75) types.push_back(ScalarType::kFloat16);
  if (compute_capability >= 80) types.push_back(ScalarType::kBFloat16);
  if (compute_capability >= 80 && allows_tf32) types.push_back(ScalarType::kFloat32);
  for (const ScalarType type : types) {
    const Expression rows = narrowed(operands[0].value, type);
    const Expression columns = narrowed(operands[1].value, type);
    if (!rows || !columns) continue;
    operands[0].value = rows;
    operands[1].value = columns;
    return contraction;
  }
  return std::nullopt;
}

}  // namespace tctune::codegen
