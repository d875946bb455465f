#pragma once

#include "codegen/onnx/operators/table.h"

// What operators that work element by element share.
namespace tctune::onnx {

// Tensors broadcast together.
struct Elements {
  explicit Elements(const Tensors& tensors);

  const Expression& operator[](size_t position) const { return values[position]; }

  Expressions axes;
  Expressions values;  // each in the type in which it is computed
};

// Applies `formula` to each element of the node's only input. The result has the input's type.
using Formula = Expression (*)(const Expression& x, const Call& call);
Tensors map_elements(const Call& call, Types types, Formula formula);

// Makes an operator of a formula, or of a lambda with no captures.
template <Types kTypes, auto kFormula>
Tensors mapped(const Call& call) {
  return map_elements(call, kTypes, kFormula);
}

// A number with the type of `like`, for arithmetic that must be as precise as that.
inline Expression number_like(const Expression& like, const Expression& number) {
  return cast(like->type, number);
}

Expression is_infinite(const Expression& value);

}  // namespace tctune::onnx
