#include "codegen/ir/verify.h"

#include <algorithm>
#include <stdexcept>

#include "codegen/ir/printer.h"

namespace tctune::ir {
namespace {

class Verifier {
 public:
  void check(const Block& block) {
    const size_t outer = names_.size();
    for (const Statement& statement : block) check(statement);
    names_.resize(outer);
  }

 private:
  void check(const Statement& statement) {
    const bool defines = statement.kind == Kind::kLoop || statement.kind == Kind::kLet;
    for (size_t position = defines ? 1 : 0; position < statement.operands.size(); ++position) {
      check(statement.operands[position]);
    }
    if (statement.kind == Kind::kStore) {
      const Expression& value = statement.operands[1];
      const ScalarType type = value->is_index ? ScalarType::kInt32 : value->type;
      require(statement.operands[0]->type == type, "a store changes type", statement.operands[0]);
    }
    if (defines) define(statement.operands[0]->name);
    if (statement.kind == Kind::kDeclare) define(statement.buffer->name);
    check(statement.body);
    check(statement.otherwise);
    if (statement.kind == Kind::kLoop) names_.pop_back();
  }

  void check(const Expression& expression) const {
    visit(expression, [&](const Expression& node) {
      // The launch defines threadIdx.x and its kin.
      if (node->op == Op::kVariable && node->name.find('.') == std::string::npos) {
        require(is_defined(node->name), "a variable is out of scope", node);
      }
      if (node->op != Op::kLoad) return true;
      require(node->buffer->space == Space::kGlobal || is_defined(node->buffer->name),
              "a buffer is out of scope", node);
      require(node->operands.size() == 1 || node->operands.size() == node->buffer->shape.size(),
              "the rank is wrong", node);
      for (const Expression& subscript : node->operands) {
        require(subscript->is_index, "a subscript is not an index", node);
      }
      return true;
    });
  }

  void define(const std::string& name) {
    if (is_defined(name)) throw std::logic_error("malformed IR: " + name + " is defined twice");
    names_.push_back(name);
  }

  bool is_defined(const std::string& name) const {
    return std::find(names_.begin(), names_.end(), name) != names_.end();
  }

  static void require(bool holds, const char* complaint, const Expression& node) {
    if (holds) return;
    throw std::logic_error(std::string("malformed IR: ") + complaint + " in " + to_string(node));
  }

  std::vector<std::string> names_;
};

}  // namespace

void verify(const Block& block) { Verifier().check(block); }

}  // namespace tctune::ir
