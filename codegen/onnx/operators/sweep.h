#pragma once

#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {

// Reductions over some dimensions of one tensor. Each method gives the result at `kept`, which
// later statements over `kept` or `axes` can read.
class Sweep {
 public:
  Sweep(Draft& draft, const Tensor& tensor, const std::vector<int>& dimensions);

  // How many elements each result stands for.
  int64_t length() const { return element_count(shape_of(reduced)); }

  Expression reduce(Reduction reduction, const Expression& term, std::string_view role) const;
  Expression sum(const Expression& term, std::string_view role = "sum") const;
  Expression mean(const Expression& term, std::string_view role = "sum") const;
  // The least or the greatest element, or NaN if there is one.
  Expression extreme(Reduction reduction) const;
  // The first or the last position, along the only reduced axis, of an extreme.
  Expression position_of_extreme(Reduction reduction, bool last) const;

  // `value` is over `kept`. The reduced dimensions become 1, or go.
  Tensor result(ScalarType type, const Expression& value, bool keeps_dimensions,
                std::string_view role = "") const;

  Expressions axes;
  Expressions kept;
  Expressions reduced;
  Expression element;  // in the type in which it is computed

 private:
  Draft& draft_;
  Shape kept_shape_;
};

// Softmax in the type in which it is computed, as an expression over `sweep.axes`.
Expression softmax(const Sweep& sweep);
Expression log_softmax(const Sweep& sweep);

}  // namespace tctune::onnx
