#include "server/roofline.h"

#include <algorithm>
#include <unordered_map>

namespace tctune::server {
namespace {

// Looks for what tensor cores do: a sum of products in which each factor is reused along an axis of
// the output that only the other has.
class ContractionFinder {
 public:
  ContractionFinder(const lang::Program& program, const lang::Statement& statement)
      : rank_(std::min<int64_t>(std::ssize(program.tensors[statement.tensor].shape), 64)) {
    if (statement.reduction == lang::Reduction::kSum) visit(*statement.value);
  }

  bool found() const { return found_; }
  bool found_narrow() const { return found_narrow_; }

 private:
  struct Uses {
    uint64_t output_axes = 0;
    bool is_narrow = false;  // it has a 16-bit float
  };

  Uses visit(const lang::Node& node) {
    if (const auto known = seen_.find(&node); known != seen_.end()) return known->second;
    Uses uses = {.is_narrow =
                     node.type == ScalarType::kFloat16 || node.type == ScalarType::kBFloat16};
    if (node.operation == lang::Operation::kIndex && node.integer < rank_) {
      uses.output_axes = uint64_t{1} << node.integer;
    }
    for (const lang::Expression& operand : node.operands) {
      const Uses inner = visit(*operand);
      uses.output_axes |= inner.output_axes;
      uses.is_narrow = uses.is_narrow || inner.is_narrow;
    }
    if (node.operation == lang::Operation::kMultiply && node.type == ScalarType::kFloat32) {
      const Uses left = visit(*node.operands[0]);
      const Uses right = visit(*node.operands[1]);
      if (left.output_axes != uses.output_axes && right.output_axes != uses.output_axes) {
        found_ = true;
        found_narrow_ = found_narrow_ || (left.is_narrow && right.is_narrow);
      }
    }
    return seen_[&node] = uses;
  }

  int64_t rank_;
  std::unordered_map<const lang::Node*, Uses> seen_;
  bool found_ = false;
  bool found_narrow_ = false;
};

}  // namespace

db::Arithmetic arithmetic_of(const lang::Program& program) {
  bool contracts = false;
  bool all_double = true;
  for (const lang::Statement& statement : program.statements) {
    const ContractionFinder finder(program, statement);
    if (finder.found_narrow()) return db::Arithmetic::kTensor;
    contracts = contracts || finder.found();
    all_double = all_double && statement.value->type == ScalarType::kFloat64;
  }
  if (contracts && program.numerics != lang::Numerics::kStrict) return db::Arithmetic::kTf32;
  return all_double ? db::Arithmetic::kFloat64 : db::Arithmetic::kFloat32;
}

}  // namespace tctune::server
