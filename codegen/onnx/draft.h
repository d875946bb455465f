#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "codegen/onnx/tensor.h"

namespace tctune::onnx {

// The program that is being written. It owns the storages that expressions point to, and keeps them
// in an order in which they can be computed.
class Draft {
 public:
  // What follows belongs to a node: `origin` describes it, and `label` names its result.
  void begin_node(std::string origin, std::string label);
  // If the current node made a storage for `tensor`, names that after the value.
  void name_result(const Tensor& tensor, const std::string& label, const std::string& onnx_name);

  const Storage& input(const std::string& name, ScalarType type, const Shape& shape);
  // An initializer, or an input that was bound.
  Tensor initializer(const std::string& name, const Array& array);

  // In these, a `role` names a step on the way to the node's result. What can be worked out now is,
  // so not every call adds a statement.
  Tensor constant(const Array& array, std::string_view role = "");
  Tensor assign(const Expressions& axes, const Expression& value, std::string_view role = "");
  Tensor reduce(Reduction reduction, const Expressions& axes, const Expressions& reduced,
                const Expression& value, std::string_view role = "");

  // All of a storage that holds `tensor`, which is copied if it is any other view. Subscripts that
  // depend on data need that, since they are clamped into the storage's dimensions.
  Tensor stored(const Tensor& tensor, std::string_view role);

  // A storage for an output of the model, with a statement, and none that an earlier output has.
  const Storage& output(const std::string& name, const Tensor& tensor);

  const std::deque<Storage>& storages() const { return storages_; }

 private:
  Storage& add(ScalarType type, const Shape& shape, std::string_view role);
  Storage& add(Statement statement, std::string_view role);
  Tensor compute(Statement statement, std::string_view role);
  Storage& find(const Storage& storage);

  std::deque<Storage> storages_;
  std::vector<const Storage*> outputs_;
  std::string origin_;
  std::string label_;
  int node_ = 0;
};

}  // namespace tctune::onnx
