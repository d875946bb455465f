#include "codegen/schedule/compared_values.h"

#include <algorithm>
#include <span>
#include <vector>

namespace tctune::codegen {
namespace {

using lang::Operation;
using lang::Reduction;

// Such a result is computed once, and equals none of its terms.
bool mixes_terms(const lang::Statement& statement, size_t rank) {
  return (statement.reduction == Reduction::kSum || statement.reduction == Reduction::kProduct) &&
         std::ranges::any_of(std::span(statement.axes).subspan(rank),
                             [](const lang::Axis& axis) { return axis.extent() > 1; });
}

class Search {
 public:
  explicit Search(const lang::Program& program)
      : program_(program),
        is_tensor_compared_(program.tensors.size()),
        is_extremum_(program.tensors.size()) {
    for (const lang::Statement& statement : program.statements) {
      is_extremum_[statement.tensor] = statement.reduction == Reduction::kMinimum ||
                                       statement.reduction == Reduction::kMaximum ||
                                       reads_extremum(statement.value);
    }
  }

  NodeSet run() && {
    for (size_t count = program_.statements.size(); count > 0; --count) {
      const lang::Statement& statement = program_.statements[count - 1];
      const size_t rank = program_.tensors[statement.tensor].shape.size();
      visit(*statement.value,
            is_tensor_compared_[statement.tensor] && !mixes_terms(statement, rank));
    }
    return std::move(compared_);
  }

 private:
  bool reads_extremum(const lang::Expression& node) const {
    if (node->operation == Operation::kCast) return reads_extremum(node->operands[0]);
    return node->operation == Operation::kRead && is_extremum_[node->integer];
  }

  bool depends_on_ties(const lang::Node& node) const {
    if (node.operands.empty() || !is_float(node.operands[0]->type)) return false;
    if (node.operation == Operation::kLess || node.operation == Operation::kLessOrEqual) {
      return reads_extremum(node.operands[0]) || reads_extremum(node.operands[1]);
    }
    return node.operation == Operation::kEqual || node.operation == Operation::kNotEqual;
  }

  void visit(const lang::Node& node, bool is_compared) {
    if (!(is_compared ? compared_ : others_).insert(&node).second) return;
    if (is_compared && node.operation == Operation::kRead) is_tensor_compared_[node.integer] = true;
    const bool are_operands_compared = is_compared || depends_on_ties(node);
    for (const lang::Expression& operand : node.operands) visit(*operand, are_operands_compared);
  }

  const lang::Program& program_;
  std::vector<bool> is_tensor_compared_;
  std::vector<bool> is_extremum_;  // by tensor
  NodeSet compared_;
  NodeSet others_;
};

}  // namespace

NodeSet compared_values(const lang::Program& program) { return Search(program).run(); }

}  // namespace tctune::codegen
