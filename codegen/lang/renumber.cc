#include "codegen/lang/renumber.h"

#include <unordered_map>
#include <utility>

namespace tctune::lang {
namespace {

constexpr int kDropped = -1;

void mark_reads(const Node& node, std::vector<bool>& needed) {
  if (node.operation == Operation::kRead) needed[node.integer] = true;
  for (const Expression& operand : node.operands) mark_reads(*operand, needed);
}

// Copies a statement with new tensor positions, and with axes in the order of their first use.
class StatementCopier {
 public:
  StatementCopier(const Statement& original, size_t rank, const std::vector<int>& tensors)
      : original_(original), tensors_(tensors), positions_(original.axes.size(), kDropped) {
    for (size_t axis = 0; axis < rank; ++axis) position_of(axis);
  }

  Statement copy() {
    Expression value = copy(*original_.value);
    return {tensors_[original_.tensor], std::move(axes_), original_.reduction, std::move(value),
            original_.line};
  }

 private:
  int position_of(size_t axis) {
    if (positions_[axis] == kDropped) {
      positions_[axis] = static_cast<int>(axes_.size());
      axes_.push_back(original_.axes[axis]);
    }
    return positions_[axis];
  }

  Expression copy(const Node& original) {
    if (const auto known = copies_.find(&original); known != copies_.end()) return known->second;
    auto node = std::make_shared<Node>(original);
    if (node->operation == Operation::kIndex) node->integer = position_of(node->integer);
    if (node->operation == Operation::kRead) node->integer = tensors_[node->integer];
    for (Expression& operand : node->operands) operand = copy(*operand);
    return copies_[&original] = node;
  }

  const Statement& original_;
  const std::vector<int>& tensors_;
  std::vector<int> positions_;
  std::vector<Axis> axes_;
  std::unordered_map<const Node*, Expression> copies_;
};

}  // namespace

Program prune_and_renumber(Program program, std::span<const int> outputs) {
  const std::vector<Tensor> tensors = std::exchange(program.tensors, {});
  const std::vector<Statement> statements = std::exchange(program.statements, {});
  std::vector<bool> needed(tensors.size());
  for (const int output : outputs) needed[output] = true;
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    if (needed[statement->tensor]) mark_reads(*statement->value, needed);
  }

  std::vector<int> positions(tensors.size(), kDropped);
  const auto keep = [&](size_t tensor, Role role, const std::string& prefix, size_t number) {
    positions[tensor] = static_cast<int>(program.tensors.size());
    program.tensors.push_back(tensors[tensor]);
    program.tensors.back().role = role;
    program.tensors.back().canonical_name = prefix + std::to_string(number);
  };
  for (size_t input = 0; input < tensors.size() && tensors[input].role == Role::kInput; ++input) {
    keep(input, Role::kInput, "in", input);
  }
  for (size_t output = 0; output < outputs.size(); ++output)
    keep(outputs[output], Role::kOutput, "out", output);
  size_t temporaries = 0;
  for (const Statement& statement : statements) {
    if (!needed[statement.tensor]) continue;
    if (positions[statement.tensor] == kDropped)
      keep(statement.tensor, Role::kTemporary, "tmp", temporaries++);
    program.statements.push_back(
        StatementCopier(statement, tensors[statement.tensor].shape.size(), positions).copy());
  }
  return program;
}

}  // namespace tctune::lang
