#include "codegen/onnx/evaluation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

namespace tctune::onnx {
namespace {

struct Builtin {
  std::string_view name;
  double (*compute)(double, double);
};

// Those that shape arithmetic and tables of positions use. Any other is left to the program.
constexpr auto kBuiltins = std::to_array<Builtin>({
    {"acos", [](double x, double) { return std::acos(x); }},
    {"ceil", [](double x, double) { return std::ceil(x); }},
    {"cos", [](double x, double) { return std::cos(x); }},
    {"exp", [](double x, double) { return std::exp(x); }},
    {"fabs", [](double x, double) { return std::fabs(x); }},
    {"floor", [](double x, double) { return std::floor(x); }},
    {"fmod", [](double x, double y) { return std::fmod(x, y); }},
    {"log", [](double x, double) { return std::log(x); }},
    {"pow", [](double x, double y) { return std::pow(x, y); }},
    {"round", [](double x, double) { return std::round(x); }},
    {"sin", [](double x, double) { return std::sin(x); }},
    {"sqrt", [](double x, double) { return std::sqrt(x); }},
    {"trunc", [](double x, double) { return std::trunc(x); }},
});

// Holds any value of any integer type.
__extension__ using Wide = __int128;

Wide wide(Number number, ScalarType type) {
  return type == ScalarType::kUInt64 ? Wide{static_cast<uint64_t>(number.integer)}
                                     : Wide{number.integer};
}

template <typename Value>
std::optional<bool> compare(Operation operation, Value left, Value right) {
  if (operation == Operation::kLess) return left < right;
  if (operation == Operation::kLessOrEqual) return left <= right;
  if (operation == Operation::kEqual) return left == right;
  if (operation == Operation::kNotEqual) return left != right;
  return std::nullopt;
}

double on_reals(Operation operation, double left, double right) {
  switch (operation) {
    case Operation::kNegate:
      return -left;
    case Operation::kAdd:
      return left + right;
    case Operation::kSubtract:
      return left - right;
    case Operation::kMultiply:
      return left * right;
    case Operation::kDivide:
      return left / right;
    case Operation::kMinimum:
      return std::fmin(left, right);
    case Operation::kMaximum:
      return std::fmax(left, right);
    default:
      throw std::logic_error("not an operation on floats");
  }
}

Wide on_integers(Operation operation, Wide left, Wide right) {
  const auto remainder = [&] {
    const Wide rest = left % right;
    return rest >= 0 ? rest : rest + (right < 0 ? -right : right);
  };
  switch (operation) {
    case Operation::kNegate:
      return -left;
    case Operation::kAdd:
      return left + right;
    case Operation::kSubtract:
      return left - right;
    case Operation::kMultiply:
      return static_cast<uint64_t>(left) * static_cast<uint64_t>(right);
    case Operation::kDivide:
      return right == 0 ? 0 : (left - remainder()) / right;
    case Operation::kRemainder:
      return right == 0 ? 0 : remainder();
    case Operation::kMinimum:
    case Operation::kAnd:
      return std::min(left, right);
    case Operation::kMaximum:
    case Operation::kOr:
      return std::max(left, right);
    case Operation::kNot:
      return 1 - left;
    default:
      throw std::logic_error("not an operation on integers");
  }
}

// `type` is the operands'. The result is not yet rounded or wrapped.
Number compute(Operation operation, ScalarType type, Number left, Number right) {
  const std::optional<bool> verdict = is_float(type)
                                          ? compare(operation, left.real, right.real)
                                          : compare(operation, wide(left, type), wide(right, type));
  if (verdict) return {.integer = *verdict ? 1 : 0};
  if (is_float(type)) return {.real = on_reals(operation, left.real, right.real)};
  return {.integer =
              static_cast<int64_t>(on_integers(operation, wide(left, type), wide(right, type)))};
}

// The values of a statement's indices.
class Point {
 public:
  explicit Point(Expressions axes) : axes_(std::move(axes)), values_(axes_.size()) {}

  // Moves the axes in [begin, end) on in row-major order. False once they are back at zero.
  bool advance(size_t begin, size_t end) {
    for (size_t position = end; position > begin; --position) {
      int64_t& value = values_[position - 1];
      ++value;
      if (value < extent_of(axes_[position - 1])) return true;
      value = 0;
    }
    return false;
  }

  Number of(const Expression& value) const {
    const Expressions& operands = value->operands;
    switch (value->operation) {
      case Operation::kConstant:
        return value->number;
      case Operation::kIndex:
        return {.integer = values_.at(std::ranges::find(axes_, value.get(), &Expression::get) -
                                      axes_.begin())};
      case Operation::kRead:
        return element(*value->storage, operands);
      case Operation::kCast:
        return converted(of(operands[0]), operands[0]->type, value->type);
      case Operation::kSelect:
        return of(operands[of(operands[0]).integer != 0 ? 1 : 2]);
      default:
        break;
    }
    const Number left = of(operands[0]);
    const Number right = operands.size() > 1 ? of(operands[1]) : Number();
    if (value->operation != Operation::kCall) {
      return normalized(compute(value->operation, operands[0]->type, left, right), value->type);
    }
    const Builtin& builtin = *std::ranges::find(kBuiltins, value->name, &Builtin::name);
    return normalized({.real = builtin.compute(left.real, right.real)}, value->type);
  }

 private:
  Number element(const Storage& storage, const Expressions& subscripts) const {
    int64_t position = 0;
    for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
      const int64_t extent = storage.shape[dimension];
      const Wide subscript = wide(of(subscripts[dimension]), subscripts[dimension]->type);
      position =
          position * extent + static_cast<int64_t>(std::clamp<Wide>(subscript, 0, extent - 1));
    }
    return storage.contents->at(position);
  }

  Expressions axes_;
  std::vector<int64_t> values_;
};

Operation operation_of(Reduction reduction) {
  if (reduction == Reduction::kSum) return Operation::kAdd;
  if (reduction == Reduction::kProduct) return Operation::kMultiply;
  return reduction == Reduction::kMinimum ? Operation::kMinimum : Operation::kMaximum;
}

}  // namespace

bool can_evaluate(std::string_view builtin) {
  return std::ranges::find(kBuiltins, builtin, &Builtin::name) != kBuiltins.end();
}

Number evaluate(const Expression& value) { return Point({}).of(value); }

Array evaluate(const Statement& statement) {
  const ScalarType type = statement.value->type;
  Shape shape(statement.axes.size());
  std::ranges::transform(statement.axes, shape.begin(), extent_of);
  Expressions axes = statement.axes;
  axes.insert(axes.end(), statement.reduced.begin(), statement.reduced.end());
  Point point(axes);
  const Number start = identity_of(statement.reduction, type)->number;
  std::vector<Number> elements(element_count(shape), start);
  for (Number& element : elements) {
    do {
      const Number term = point.of(statement.value);
      element = statement.reduced.empty()
                    ? term
                    : compute(operation_of(statement.reduction), type, element, term);
    } while (point.advance(shape.size(), axes.size()));
    point.advance(0, shape.size());
  }
  return array_of(type, std::move(shape), elements);
}

}  // namespace tctune::onnx
