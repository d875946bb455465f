#include "codegen/onnx/operators/table.h"

#include <algorithm>
#include <map>

#include "codegen/onnx/names.h"

namespace tctune::onnx {
namespace {

std::map<std::string_view, Operator> all_operators() {
  std::map<std::string_view, Operator> table;
  for (const auto family :
       {activation_operators, arithmetic_operators, attention_operators, constant_operators,
        convolution_operators, gather_operators, joining_operators, layout_operators,
        loss_operators, maths_operators, normalization_operators, pooling_operators,
        product_operators, reduction_operators, resize_operators}) {
    for (const Operator& entry : family()) table.emplace(entry.name, entry);
  }
  table["If"] = {"If",
                 nullptr,
                 1,
                 {{"then_branch", AttributeKind::kGraph}, {"else_branch", AttributeKind::kGraph}},
                 kMany};
  return table;
}

// Empty if there is none.
std::string objection_to(const std::string& name, const Attribute& attribute,
                         const std::vector<AttributeRule>& rules) {
  const auto rule = std::ranges::find(rules, name, &AttributeRule::name);
  if (rule == rules.end()) return fmt::format("the attribute {} is not supported", printable(name));
  if (rule->kind != attribute.kind) {
    return fmt::format("the attribute {} is not supported with a value of this kind", name);
  }
  if (attribute.kind == AttributeKind::kTensor && !attribute.tensor.array) {
    return fmt::format("in the attribute {}, {}", name, attribute.tensor.obstacle);
  }
  if (rule->names_type && !element_type(attribute.integers[0])) {
    return fmt::format("in the attribute {}, the type {} is not supported", name,
                       element_type_name(attribute.integers[0]));
  }
  if (rule->choices.empty()) return "";
  const std::string value = attribute.kind == AttributeKind::kText
                                ? printable(attribute.text)
                                : std::to_string(attribute.integers[0]);
  const bool is_listed =
      value.find('|') == std::string::npos &&
      fmt::format("|{}|", rule->choices).find("|" + value + "|") != std::string::npos;
  if (is_listed) return "";
  return fmt::format("the attribute {} = {} is not supported, only {}", name, value, rule->choices);
}

}  // namespace

const Operator* find_operator(const OperatorId& id) {
  static const std::map<std::string_view, Operator> kTable = all_operators();
  const auto found = kTable.find(id.type);
  return id.domain.empty() && found != kTable.end() ? &found->second : nullptr;
}

std::vector<std::string> objections_to(const Node& node, const Operator& rules) {
  std::vector<std::string> objections;
  for (const auto& [name, attribute] : node.attributes) {
    std::string objection = objection_to(name, attribute, rules.attributes);
    if (!objection.empty()) objections.push_back(std::move(objection));
  }
  const auto check_count = [&](const std::vector<std::string>& names, size_t most,
                               std::string_view noun) {
    for (size_t position = most; position < names.size(); ++position) {
      if (names[position].empty()) continue;
      objections.push_back(fmt::format("{} number {} is not supported", noun, position + 1));
      return;
    }
  };
  check_count(node.inputs, rules.most_inputs, "input");
  check_count(node.outputs, rules.most_outputs, "output");
  return objections;
}

}  // namespace tctune::onnx
