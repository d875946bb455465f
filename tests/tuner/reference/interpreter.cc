#include "tests/tuner/reference/interpreter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "tuner/reference/builtins.h"
#include "tuner/reference/elements.h"

namespace tctune::reference {
namespace {

using lang::Node;
using lang::Operation;

// Holds every value of every type.
using Number = long double;
__extension__ using Wide = __int128;

Number wrap(Wide value, ScalarType type) {
  return with_element_type(type, [&]<typename Element>() -> Number {
    if constexpr (std::is_integral_v<Element>) return static_cast<Element>(value);
    return 0;
  });
}

// Rounds a number to a float type, or saturates it at an integer type's ends.
Number fit(Number value, ScalarType type) {
  if (type == ScalarType::kBool) return value != 0;
  if (is_half_precision(type) && std::isfinite(value) && value != 0) {
    const bool is_float16 = type == ScalarType::kFloat16;
    const int last_place =
        std::max(std::ilogb(value), is_float16 ? -14 : -126) - (is_float16 ? 10 : 7);
    value = std::ldexp(std::rint(std::ldexp(value, -last_place)), last_place);
  }
  return with_element_type(type, [&]<typename Element>() -> Number {
    if constexpr (std::is_integral_v<Element>) {
      using Limits = std::numeric_limits<Element>;
      return std::isnan(value)
                 ? 0
                 : static_cast<Element>(std::clamp<Number>(value, Limits::min(), Limits::max()));
    } else {
      return static_cast<double>(static_cast<Element>(value));
    }
  });
}

template <typename Float>
Number float_arithmetic(Operation operation, Float a, Float b) {
  if (operation == Operation::kAdd) return a + b;
  if (operation == Operation::kSubtract) return a - b;
  if (operation == Operation::kMultiply) return a * b;
  if (operation == Operation::kDivide) return a / b;
  return call_builtin(find_builtin(operation == Operation::kMinimum ? "fmin" : "fmax"), 0, a, b, 0,
                      0);
}

Number arithmetic(Operation operation, ScalarType type, Number x, Number y) {
  if (type == ScalarType::kFloat32) return float_arithmetic<float>(operation, x, y);
  if (type == ScalarType::kFloat64) return float_arithmetic<double>(operation, x, y);
  const auto a = static_cast<Wide>(x);
  const auto b = static_cast<Wide>(y);
  if (operation == Operation::kAdd) return wrap(a + b, type);
  if (operation == Operation::kSubtract) return wrap(a - b, type);
  if (operation == Operation::kMultiply)
    return wrap(static_cast<uint64_t>(a) * static_cast<uint64_t>(b), type);
  if (operation == Operation::kMinimum) return std::min(x, y);
  if (operation == Operation::kMaximum) return std::max(x, y);
  if (b == 0) return 0;
  const Wide remainder = a % b + (a % b < 0 ? std::max(b, -b) : 0);
  return wrap(operation == Operation::kRemainder ? remainder : (a - remainder) / b, type);
}

class Interpreter {
 public:
  Interpreter(const lang::Program& program, std::vector<Bytes>& tensors)
      : program_(program), tensors_(tensors) {}

  void run(const lang::Statement& statement) {
    const lang::Tensor& tensor = program_.tensors[statement.tensor];
    indices_.clear();
    for (const lang::Axis& axis : statement.axes) indices_.push_back(axis.begin);
    for (int64_t position = 0; position < element_count(tensor.shape); ++position) {
      const Number result = reduce(statement, tensor.shape.size());
      with_element_type(tensor.type, [&]<typename Element>() {
        const auto element = static_cast<Element>(result);
        std::memcpy(&tensors_[statement.tensor][position * sizeof element], &element,
                    sizeof element);
      });
      advance(statement, 0, tensor.shape.size());
    }
  }

 private:
  bool advance(const lang::Statement& statement, size_t first, size_t end) {
    for (size_t axis = end; axis-- > first;) {
      if (++indices_[axis] < statement.axes[axis].end) return true;
      indices_[axis] = statement.axes[axis].begin;
    }
    return false;
  }

  Number reduce(const lang::Statement& statement, size_t rank) {
    const Node& term = *statement.value;
    if (statement.reduction == lang::Reduction::kNone) return value(term);
    constexpr std::array kOperations = {Operation::kAdd, Operation::kMultiply, Operation::kMinimum,
                                        Operation::kMaximum};
    constexpr std::array<Number, 4> kIdentities = {0, 1, INFINITY, -INFINITY};
    const int kind = static_cast<int>(statement.reduction) - 1;
    Number total = fit(kIdentities[kind], term.type);
    do {
      total = kind == 0 ? add(term, total)
                        : arithmetic(kOperations[kind], term.type, total, value(term));
    } while (advance(statement, rank, indices_.size()));
    return total;
  }

  Number add(const Node& node, Number more) {
    if (node.operation != Operation::kMultiply || !is_float(node.type)) {
      return arithmetic(Operation::kAdd, node.type, value(node), more);
    }
    return call_builtin(find_builtin("fma"), node.type == ScalarType::kFloat32,
                        value(*node.operands[0]), value(*node.operands[1]), more, 0);
  }

  Number read(const Node& node) {
    const lang::Tensor& tensor = program_.tensors[node.integer];
    int64_t position = 0;
    for (size_t dimension = 0; dimension < tensor.shape.size(); ++dimension) {
      const Number subscript =
          std::clamp<Number>(value(*node.operands[dimension]), 0, tensor.shape[dimension] - 1);
      position = position * tensor.shape[dimension] + static_cast<int64_t>(subscript);
    }
    return with_element_type(tensor.type, [&]<typename Element>() -> Number {
      Element element;
      std::memcpy(&element, &tensors_[node.integer][position * sizeof element], sizeof element);
      return static_cast<std::conditional_t<std::is_integral_v<Element>, Number, double>>(element);
    });
  }

  Number value(const Node& node) {
    const auto operand = [&](size_t position) {
      return position < node.operands.size() ? value(*node.operands[position]) : 0;
    };
    switch (node.operation) {
      case Operation::kConstant:
        return is_float(node.type) ? node.real : wrap(node.integer, node.type);
      case Operation::kIndex:
        return indices_[node.integer];
      case Operation::kRead:
        return read(node);
      case Operation::kCast:
        if (is_float(node.type) || is_float(node.operands[0]->type) ||
            node.type == ScalarType::kBool) {
          return fit(operand(0), node.type);
        }
        return wrap(static_cast<Wide>(operand(0)), node.type);
      case Operation::kNegate:
        return is_float(node.type) ? -operand(0) : wrap(-static_cast<Wide>(operand(0)), node.type);
      case Operation::kAdd:
        return add(*node.operands[0], operand(1));
      case Operation::kLess:
        return operand(0) < operand(1);
      case Operation::kLessOrEqual:
        return operand(0) <= operand(1);
      case Operation::kEqual:
        return operand(0) == operand(1);
      case Operation::kNotEqual:
        return operand(0) != operand(1);
      case Operation::kNot:
        return operand(0) == 0;
      case Operation::kAnd:
        return operand(0) != 0 && operand(1) != 0;
      case Operation::kOr:
        return operand(0) != 0 || operand(1) != 0;
      case Operation::kSelect:
        return operand(operand(0) != 0 ? 1 : 2);
      case Operation::kCall:
        return call_builtin(find_builtin(node.function), node.type == ScalarType::kFloat32,
                            operand(0), operand(1), operand(2), operand(3));
      default:
        return arithmetic(node.operation, node.type, operand(0), operand(1));
    }
  }

  const lang::Program& program_;
  std::vector<Bytes>& tensors_;
  std::vector<int64_t> indices_;
};

}  // namespace

void interpret(const lang::Program& program, std::vector<Bytes>& tensors) {
  Interpreter interpreter(program, tensors);
  for (const lang::Statement& statement : program.statements) interpreter.run(statement);
}

}  // namespace tctune::reference
