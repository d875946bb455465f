#include "codegen/onnx/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/onnx/evaluation.h"
#include "proto/error.h"

namespace tctune::onnx {
namespace {

// A formula of indices that is no larger than this stays a view.
constexpr int64_t kLargestFormula = 32;
// A statement of constants is worked out if that takes no more terms than this.
constexpr double kMostFoldedTerms = 1 << 20;
// What follows from weights is only of use here if it sets a shape, and then it is small.
constexpr double kMostTermsOfWeights = 1 << 12;

double volume(const Expressions& axes) {
  double product = 1;
  for (const Expression& axis : axes) product *= static_cast<double>(extent_of(axis));
  return product;
}

bool is_uniform(const Array& array) {
  const std::string_view bytes = *array.bytes;
  const size_t size = byte_size(array.type);
  return !bytes.empty() && bytes.substr(size) == bytes.substr(0, bytes.size() - size);
}

std::optional<Tensor> as_literal(const Array& array) {
  if (!is_uniform(array) || !has_literal(array.type, array.at(0))) return std::nullopt;
  return Tensor(axes_for(array.shape), literal(array.type, array.at(0)));
}

// PyTorch's older exporter ends nearly every name alike.
std::string shortened(std::string label) {
  constexpr std::string_view kEnding = "_output_0";
  if (label.ends_with(kEnding)) label.resize(label.size() - kEnding.size());
  return label;
}

}  // namespace

void Draft::begin_node(std::string origin, std::string label) {
  origin_ = std::move(origin);
  label_ = shortened(std::move(label));
  ++node_;
}

void Draft::name_result(const Tensor& tensor, const std::string& label,
                        const std::string& onnx_name) {
  const Storage* whole = tensor.storage();
  if (whole == nullptr || whole->node != node_ || !whole->onnx_name.empty()) return;
  Storage& storage = find(*whole);
  storage.label = shortened(label);
  storage.onnx_name = onnx_name;
}

const Storage& Draft::input(const std::string& name, ScalarType type, const Shape& shape) {
  checked_count(shape);
  return storages_.emplace_back(
      Storage{.type = type, .shape = shape, .label = name, .onnx_name = name});
}

Tensor Draft::initializer(const std::string& name, const Array& array) {
  // Exporters make initializers of plain numbers too.
  const bool is_weight = is_float(array.type) && !array.shape.empty();
  if (!is_weight && array.count() == 1) {
    if (const std::optional<Tensor> number = as_literal(array)) return *number;
  }
  return Tensor(storages_.emplace_back(Storage{.type = array.type,
                                               .shape = array.shape,
                                               .label = name,
                                               .onnx_name = name,
                                               .contents = array,
                                               .is_weight = is_weight}));
}

Tensor Draft::constant(const Array& array, std::string_view role) {
  if (const std::optional<Tensor> number = as_literal(array)) return *number;
  Storage& storage = add(array.type, array.shape, role);
  storage.contents = array;
  return Tensor(storage);
}

Tensor Draft::assign(const Expressions& axes, const Expression& value, std::string_view role) {
  Tensor view(axes, value);
  const Expression& element = view.element();
  const bool only_moves = element->operation == Operation::kRead &&
                          std::ranges::none_of(element->operands, &Term::reads, &Expression::get);
  if (only_moves || (!element->reads && element->size <= kLargestFormula)) return view;
  return compute({.axes = axes, .value = value}, role);
}

Tensor Draft::reduce(Reduction reduction, const Expressions& axes, const Expressions& reduced,
                     const Expression& value, std::string_view role) {
  const Expression start = identity_of(reduction, value->type);
  if (volume(axes) == 0 || volume(reduced) == 0) return {axes, start};
  Statement statement{.axes = axes, .reduction = reduction, .value = value};
  for (const Expression& axis : reduced) {
    if (extent_of(axis) == 1) statement.value = substitute(statement.value, {axis}, {0});
  }
  for (const Expression& axis : reduced) {
    if (uses(statement.value, axis)) {
      statement.reduced.push_back(axis);
    } else if (reduction == Reduction::kSum) {
      // TC runs no loop over an index that the value does not use, as that of a broadcast.
      statement.value = statement.value * cast(value->type, extent_of(axis));
    } else if (reduction == Reduction::kProduct && extent_of(axis) > 1) {
      statement.value = select(unequal(axis, -1), statement.value, start);
      statement.reduced.push_back(axis);
    }
  }
  if (statement.reduced.empty()) return assign(axes, statement.value, role);
  return compute(std::move(statement), role);
}

Tensor Draft::stored(const Tensor& tensor, std::string_view role) {
  if (tensor.count() == 0) return tensor;
  if (const Storage* whole = tensor.storage()) return Tensor(*whole);
  const Expressions axes = axes_for(tensor.shape());
  return compute({.axes = axes, .value = tensor.at(axes)}, role);
}

const Storage& Draft::output(const std::string& name, const Tensor& tensor) {
  const Storage* whole = tensor.storage();
  const bool can_take =
      whole != nullptr && whole->statement && std::ranges::find(outputs_, whole) == outputs_.end();
  const Expressions axes = axes_for(tensor.shape());
  Storage& storage = can_take ? find(*whole) : add({.axes = axes, .value = tensor.at(axes)}, "");
  storage.label = name;
  storage.onnx_name = name;
  outputs_.push_back(&storage);
  return storage;
}

Storage& Draft::add(ScalarType type, const Shape& shape, std::string_view role) {
  checked_count(shape);
  return storages_.emplace_back(
      Storage{.type = type,
              .shape = shape,
              .label = role.empty() ? label_ : fmt::format("{}_{}", label_, role),
              .origin = origin_,
              .node = node_});
}

Storage& Draft::add(Statement statement, std::string_view role) {
  Storage& storage = add(statement.value->type, shape_of(statement.axes), role);
  storage.is_weight = statement.value->reads_weights;
  storage.statement = std::move(statement);
  return storage;
}

Tensor Draft::compute(Statement statement, std::string_view role) {
  const Expression value = statement.value;
  const double terms =
      volume(statement.axes) * volume(statement.reduced) * static_cast<double>(value->size);
  std::optional<Array> contents;
  if (value->is_known && terms <= (value->reads_weights ? kMostTermsOfWeights : kMostFoldedTerms)) {
    contents = evaluate(statement);
    if (!value->reads_weights) return constant(*contents, role);
  }
  Storage& storage = add(std::move(statement), role);
  storage.contents = std::move(contents);
  return Tensor(storage);
}

Storage& Draft::find(const Storage& storage) {
  return *std::find_if(storages_.rbegin(), storages_.rend(),
                       [&](const Storage& candidate) { return &candidate == &storage; });
}

}  // namespace tctune::onnx
