#include "codegen/onnx/evaluation.h"

#include <algorithm>
#include <array>
#include <cmath>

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
      return normalized(unrounded_result(value->operation, operands[0]->type, left, right),
                        value->type);
    }
    const Builtin& builtin = *std::ranges::find(kBuiltins, value->name, &Builtin::name);
    return normalized({.real = builtin.compute(left.real, right.real)}, value->type);
  }

 private:
  Number element(const Storage& storage, const Expressions& subscripts) const {
    int64_t position = 0;
    for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
      const int64_t extent = storage.shape[dimension];
      const auto subscript =
          lang::widened(of(subscripts[dimension]).integer, subscripts[dimension]->type);
      position = position * extent +
                 static_cast<int64_t>(std::clamp<lang::WideInteger>(subscript, 0, extent - 1));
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
                    : unrounded_result(operation_of(statement.reduction), type, element, term);
    } while (point.advance(shape.size(), axes.size()));
    point.advance(0, shape.size());
  }
  return array_of(type, std::move(shape), elements);
}

}  // namespace tctune::onnx
