#include "codegen/onnx/call.h"

#include <algorithm>
#include <set>

#include "codegen/onnx/names.h"

namespace tctune::onnx {
namespace {

bool allows(Types types, ScalarType type) {
  switch (types) {
    case Types::kNumbers:
      return type != ScalarType::kBool;
    case Types::kFloats:
      return is_float(type);
    case Types::kIntegers:
      return type != ScalarType::kBool && !is_float(type);
    case Types::kBool:
      return type == ScalarType::kBool;
    default:
      return true;
  }
}

// The flags that would make constants of the model's inputs behind `tensor`.
std::string bindings_for(const Tensor& tensor) {
  std::vector<const Storage*> pending;
  collect_reads(tensor.element(), pending);
  std::set<const Storage*> seen;
  std::set<std::string> inputs;
  while (!pending.empty()) {
    const Storage* storage = pending.back();
    pending.pop_back();
    if (storage->contents || !seen.insert(storage).second) continue;
    if (storage->statement) {
      collect_reads(storage->statement->value, pending);
    } else {
      inputs.insert(storage->onnx_name);
    }
  }
  std::string flags;
  for (const std::string& name : inputs) flags += fmt::format(" --bind {}=FILE", printable(name));
  return flags;
}

}  // namespace

std::string Call::input_name(int position) const { return quoted(node_.inputs[position]); }

const Tensor& Call::input(int position, Types types) const {
  require(has_input(position), "it lacks input number {}", position + 1);
  const Tensor& tensor = *inputs_[position];
  require(allows(types, tensor.type()), "the type {} is not supported for input number {}",
          dtype_name(tensor.type()), position + 1);
  return tensor;
}

const Tensor& Call::input_like(int position, const Tensor& other) const {
  const Tensor& tensor = input(position);
  require(tensor.type() == other.type(), "its input {} has the type {}, and must have {}",
          input_name(position), dtype_name(tensor.type()), dtype_name(other.type()));
  return tensor;
}

Expression Call::scalar(int position, Types types) const {
  const Tensor& tensor = input(position, types);
  require(tensor.count() == 1, "its input {} has the shape {}, and must be one number",
          input_name(position), list_text(tensor.shape()));
  return reshaped(tensor, {}).at({});
}

Expression Call::scalar_like(int position, const Tensor& other) const {
  input_like(position, other);
  return scalar(position);
}

void Call::require_rank(int position, int least, int most) const {
  const int rank = input(position).rank();
  require(rank >= least && rank <= most, "its input {} has rank {}, and must have {} {}",
          input_name(position), rank, rank < least ? "at least" : "at most",
          rank < least ? least : most);
}

void Call::require_shape(int position, const Shape& shape) const {
  const Shape& found = input(position).shape();
  require(found == shape, "its input {} has the shape {}, and must have {}", input_name(position),
          list_text(found), list_text(shape));
}

Array Call::constant(int position, Types types) const {
  const Tensor& tensor = input(position, types);
  if (const std::optional<Array> contents = contents_of(tensor)) return *contents;
  const std::string flags = bindings_for(tensor);
  require(!flags.empty(), "its input {} must be a constant, and cannot be worked out beforehand",
          input_name(position));
  throw InputError(
      fmt::format("its input {} must be a constant; add{}", input_name(position), flags));
}

std::vector<int64_t> Call::integers(int position) const {
  const Array array = constant(position, Types::kIntegers);
  std::vector<int64_t> values(array.count());
  for (int64_t element = 0; element < array.count(); ++element) {
    values[element] = array.at(element).integer;
  }
  return values;
}

int64_t Call::integer(int position) const {
  scalar(position);
  return integers(position).front();
}

const Attribute* Call::attribute(std::string_view name) const {
  const auto found = node_.attributes.find(name);
  return found == node_.attributes.end() ? nullptr : &found->second;
}

int64_t Call::integer(std::string_view name) const {
  require(attribute(name) != nullptr, "it lacks the attribute {}", name);
  return integer(name, 0);
}

int64_t Call::integer(std::string_view name, int64_t fallback) const {
  const Attribute* found = attribute(name);
  return found == nullptr ? fallback : found->integers.at(0);
}

double Call::real(std::string_view name, double fallback) const {
  const Attribute* found = attribute(name);
  return found == nullptr ? fallback : found->reals.at(0);
}

std::string Call::text(std::string_view name, std::string_view fallback) const {
  const Attribute* found = attribute(name);
  return found == nullptr ? std::string(fallback) : found->text;
}

std::optional<std::vector<int64_t>> Call::integers(std::string_view name) const {
  const Attribute* found = attribute(name);
  return found == nullptr ? std::nullopt : std::optional(found->integers);
}

std::optional<std::vector<int64_t>> Call::integers(std::string_view name, int position) const {
  if (!has_input(position)) return integers(name);
  require(attribute(name) == nullptr, "it has {} both as an attribute and as an input", name);
  return integers(position);
}

int dimension_of(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "the axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> dimensions_of(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> dimensions;
  dimensions.reserve(axes.size());
  for (const int64_t axis : axes) {
    const int dimension = dimension_of(axis, rank);
    require(std::ranges::count(dimensions, dimension) == 0, "the axes {} name a dimension twice",
            list_text(axes));
    dimensions.push_back(dimension);
  }
  return dimensions;
}

std::vector<int> dimensions_between(int begin, int end) {
  std::vector<int> dimensions(std::max(end - begin, 0));
  for (int& dimension : dimensions) dimension = begin++;
  return dimensions;
}

}  // namespace tctune::onnx
