#include <fmt/format.h>

#include <array>
#include <unordered_map>

#include "codegen/lang/front_end.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang {
namespace {

// An int32 is bare, a float32 has a point, and any other constant names its type.
std::string constant_spelling(const Node& node) {
  std::string text;
  if (is_float(node.type)) {
    text = node.type == ScalarType::kFloat32 ? fmt::to_string(static_cast<float>(node.real))
                                             : fmt::to_string(node.real);
    if (text.find_first_of(".en") == std::string::npos) text += ".0";
  } else {
    text = node.type == ScalarType::kUInt64 ? std::to_string(static_cast<uint64_t>(node.integer))
                                            : std::to_string(node.integer);
  }
  if (node.type == ScalarType::kInt32 || node.type == ScalarType::kFloat32) return text;
  return fmt::format("{}({})", dtype_name(node.type), text);
}

// A node with several uses is printed once, as a binding.
class StatementPrinter {
 public:
  StatementPrinter(const Program& program, const Statement& statement)
      : program_(program), statement_(statement) {
    count_uses(*statement.value);
  }

  std::string print() {
    const Tensor& tensor = program_.tensors[statement_.tensor];
    std::vector<std::string> left;
    for (size_t position = 0; position < statement_.axes.size(); ++position) {
      const Axis& axis = statement_.axes[position];
      if (position < tensor.shape.size()) left.push_back(fmt::format("i{}", position));
      clauses_.push_back(fmt::format("i{} in {}:{}", position, axis.begin, axis.end));
    }
    const std::string value = spell(*statement_.value, false);
    return fmt::format(
        "{}({}) {} {}{}{}\n", tensor.canonical_name, fmt::join(left, ", "),
        syntax::assignment_spelling(statement_.reduction, statement_.reduction != Reduction::kNone),
        value, clauses_.empty() ? "" : " where ", fmt::join(clauses_, ", "));
  }

 private:
  void count_uses(const Node& node) {
    if (++uses_[&node] > 1) return;
    for (const Expression& operand : node.operands) count_uses(*operand);
  }

  std::string spell(const Node& node, bool is_operand) {
    if (node.operands.empty() || uses_[&node] == 1) return spell_out(node, is_operand);
    if (!bindings_.contains(&node)) {
      const std::string value = spell_out(node, false);
      const std::string name = fmt::format("v{}", bindings_.size());
      clauses_.push_back(name + " = " + value);
      bindings_[&node] = name;
    }
    return bindings_[&node];
  }

  std::string_view function_name(const Node& node) const {
    if (node.operation == Operation::kRead) return program_.tensors[node.integer].canonical_name;
    return syntax::callee_spelling(node);
  }

  std::string spell_out(const Node& node, bool is_operand) {
    if (node.operation == Operation::kConstant) return constant_spelling(node);
    if (node.operation == Operation::kIndex) return fmt::format("i{}", node.integer);
    const std::string_view function = function_name(node);
    std::vector<std::string> operands;
    operands.reserve(node.operands.size());
    for (const Expression& operand : node.operands)
      operands.push_back(spell(*operand, function.empty()));
    if (!function.empty()) return fmt::format("{}({})", function, fmt::join(operands, ", "));
    if (operands.size() == 1) return (node.operation == Operation::kNot ? "!" : "-") + operands[0];
    const std::string text =
        operands.size() == 2 ? fmt::format("{} {} {}", operands[0],
                                           syntax::infix_spelling(node.operation), operands[1])
                             : fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    return is_operand ? "(" + text + ")" : text;
  }

  const Program& program_;
  const Statement& statement_;
  std::unordered_map<const Node*, int> uses_;
  std::unordered_map<const Node*, std::string> bindings_;
  std::vector<std::string> clauses_;
};

}  // namespace

std::string to_string(const Program& program) {
  // In the order of Role.
  constexpr std::array kRoles = {"input", "output", "temporary"};
  std::string text;
  for (const Tensor& tensor : program.tensors) {
    text +=
        fmt::format("{} {}({}) {}\n", kRoles[static_cast<size_t>(tensor.role)],
                    dtype_name(tensor.type), fmt::join(tensor.shape, ", "), tensor.canonical_name);
  }
  for (const Statement& statement : program.statements)
    text += StatementPrinter(program, statement).print();
  return text;
}

}  // namespace tctune::lang
