#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/onnx/draft.h"
#include "codegen/onnx/model.h"
#include "proto/error.h"

namespace tctune::onnx {

// The element types that an input may have.
enum class Types : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBool };

// A node whose inputs are known, as its operator sees it. Its attributes have passed the operator's
// rules. Whatever else is wrong with it is an InputError, which calls the node "it".
class Call {
 public:
  Call(const Node& node, int64_t opset, std::vector<std::optional<Tensor>> inputs, Draft& draft)
      : node_(node), opset_(opset), inputs_(std::move(inputs)), draft_(draft) {}

  const Node& node() const { return node_; }
  int64_t opset() const { return opset_; }
  Draft& draft() const { return draft_; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int position) const { return position < input_count() && inputs_[position]; }
  bool wants_output(size_t position) const {
    return position < node_.outputs.size() && !node_.outputs[position].empty();
  }

  const Tensor& input(int position, Types types = Types::kAny) const;
  // One that has the type of `other`.
  const Tensor& input_like(int position, const Tensor& other) const;
  // The only element of an input.
  Expression scalar(int position, Types types = Types::kAny) const;
  Expression scalar_like(int position, const Tensor& other) const;
  void require_rank(int position, int least, int most) const;
  void require_shape(int position, const Shape& shape) const;

  // These are for inputs that must be known during the import.
  Array constant(int position, Types types) const;
  std::vector<int64_t> integers(int position) const;
  int64_t integer(int position) const;

  const Attribute* attribute(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  double real(std::string_view name, double fallback) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  std::optional<std::vector<int64_t>> integers(std::string_view name) const;
  // A list that was an attribute in older opsets, and is the input at `position` in newer ones.
  std::optional<std::vector<int64_t>> integers(std::string_view name, int position) const;

 private:
  std::string input_name(int position) const;

  const Node& node_;
  int64_t opset_;
  std::vector<std::optional<Tensor>> inputs_;
  Draft& draft_;
};

// Throws InputError, formatting the cause only then.
template <typename... Values>
void require(bool holds, fmt::format_string<Values...> cause, Values&&... values) {
  if (!holds) throw InputError(fmt::format(cause, std::forward<Values>(values)...));
}

// An axis as ONNX gives it, which counts from the back if it is negative.
int dimension_of(int64_t axis, int rank);
// The same for distinct axes.
std::vector<int> dimensions_of(const std::vector<int64_t>& axes, int rank);
// Those in [begin, end).
std::vector<int> dimensions_between(int begin, int end);

}  // namespace tctune::onnx
