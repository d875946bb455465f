#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/onnx/call.h"

// ONNX's operators. Each file of this folder holds a family of them.
namespace tctune::onnx {

// Rules stand apart from the code that reads an attribute, so that a node can be judged even when
// the shapes of its inputs are unknown.
struct AttributeRule {
  std::string_view name;
  AttributeKind kind = AttributeKind::kInteger;
  std::string_view choices;  // the values that are supported, between bars; empty if any is
  bool names_type = false;
};

constexpr AttributeRule integer(std::string_view name, std::string_view choices = "") {
  return {name, AttributeKind::kInteger, choices};
}
constexpr AttributeRule flag(std::string_view name) { return integer(name, "0|1"); }
constexpr AttributeRule type_code(std::string_view name) {
  return {.name = name, .names_type = true};
}
constexpr AttributeRule integers(std::string_view name) { return {name, AttributeKind::kIntegers}; }
constexpr AttributeRule real(std::string_view name) { return {name, AttributeKind::kReal}; }
constexpr AttributeRule word(std::string_view name, std::string_view choices = "") {
  return {name, AttributeKind::kText, choices};
}

inline constexpr int kMany = std::numeric_limits<int>::max();

struct Operator {
  std::string_view name;
  // Returns at least the outputs that the node wants. Null for If, which is a matter of graphs.
  Tensors (*lower)(const Call&) = nullptr;
  int most_inputs = 1;
  std::vector<AttributeRule> attributes;
  int most_outputs = 1;
};

using Operators = std::vector<Operator>;

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators constant_operators();
Operators convolution_operators();
Operators gather_operators();
Operators joining_operators();
Operators layout_operators();
Operators loss_operators();
Operators maths_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators product_operators();
Operators reduction_operators();
Operators resize_operators();

// Null if it is not supported.
const Operator* find_operator(const OperatorId& id);

// All that can be said against a node without looking at its inputs.
std::vector<std::string> objections_to(const Node& node, const Operator& rules);

}  // namespace tctune::onnx
