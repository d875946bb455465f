#include "codegen/onnx/operators/pointwise.h"

namespace tctune::onnx {

Elements::Elements(const Tensors& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) shape = broadcast_shape(shape, tensor.shape());
  axes = axes_for(shape);
  values.reserve(tensors.size());
  for (const Tensor& tensor : tensors) values.push_back(widened(tensor.broadcast(axes)));
}

Tensors map_elements(const Call& call, Types types, Formula formula) {
  const Tensor& input = call.input(0, types);
  const Elements elements({input});
  return {call.draft().assign(elements.axes, cast(input.type(), formula(elements[0], call)))};
}

Expression is_infinite(const Expression& value) { return equal(absolute(value), infinity()); }

}  // namespace tctune::onnx
