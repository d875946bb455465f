#include "codegen/onnx/operators/sweep.h"

#include <algorithm>

namespace tctune::onnx {

Sweep::Sweep(Draft& draft, const Tensor& tensor, const std::vector<int>& dimensions)
    : axes(axes_for(tensor.shape())),
      element(widened(tensor.at(axes))),
      draft_(draft),
      kept_shape_(tensor.shape()) {
  for (int dimension = 0; dimension < tensor.rank(); ++dimension) {
    const bool is_reduced = std::ranges::count(dimensions, dimension) > 0;
    (is_reduced ? reduced : kept).push_back(axes[dimension]);
    if (is_reduced) kept_shape_[dimension] = 1;
  }
}

Expression Sweep::reduce(Reduction reduction, const Expression& term, std::string_view role) const {
  return draft_.reduce(reduction, kept, reduced, term, role).at(kept);
}

Expression Sweep::sum(const Expression& term, std::string_view role) const {
  return reduce(Reduction::kSum, term, role);
}

Expression Sweep::mean(const Expression& term, std::string_view role) const {
  return sum(term, role) / length();
}

Expression Sweep::extreme(Reduction reduction) const {
  if (element->type == ScalarType::kBool) {
    if (length() == 0) return truth(reduction == Reduction::kMinimum);
    return unequal(reduce(reduction, cast(ScalarType::kInt32, element), "peak"), 0);
  }
  Expression peak = reduce(reduction, element, "peak");
  if (!is_float(element->type)) return peak;
  // TC's reductions pass over a NaN.
  const Expression nan = sum(select(is_nan(element), element, 0), "nan");
  return select(is_nan(nan), nan, peak);
}

Expression Sweep::position_of_extreme(Reduction reduction, bool last) const {
  require(length() > 0, "it has no element to choose");
  const Expression peak = draft_.assign(kept, extreme(reduction), "extreme").at(kept);
  const Expression is_peak =
      (reduction == Reduction::kMaximum ? element >= peak : element <= peak) || is_nan(element);
  return reduce(last ? Reduction::kMaximum : Reduction::kMinimum,
                select(is_peak, reduced.front(), last ? 0 : length() - 1), "position");
}

Tensor Sweep::result(ScalarType type, const Expression& value, bool keeps_dimensions,
                     std::string_view role) const {
  const Tensor tensor = draft_.assign(kept, cast(type, value), role);
  return keeps_dimensions ? reshaped(tensor, kept_shape_) : tensor;
}

// The peak passes over a NaN, but the sum does not.
Expression softmax(const Sweep& sweep) {
  const Expression peak = sweep.reduce(Reduction::kMaximum, sweep.element, "peak");
  const Expression weight = builtin("exp", {sweep.element - peak});
  return weight / sweep.sum(weight);
}

Expression log_softmax(const Sweep& sweep) {
  const Expression shifted =
      sweep.element - sweep.reduce(Reduction::kMaximum, sweep.element, "peak");
  return shifted - builtin("log", {sweep.sum(builtin("exp", {shifted}))});
}

}  // namespace tctune::onnx
