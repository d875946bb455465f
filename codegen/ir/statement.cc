#include "codegen/ir/statement.h"

#include "codegen/ir/index.h"

namespace tctune::ir {

Block::Block(Statement statement) { push_back(std::move(statement)); }

Block::Block(std::initializer_list<Block> parts) {
  for (const Block& part : parts) insert(end(), part.begin(), part.end());
}

Block& Block::operator+=(Block more) {
  insert(end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
  return *this;
}

Block loop(LoopKind kind, const Expression& variable, Block body, int64_t unroll) {
  if (variable->op == Op::kConstant || body.empty()) return body;
  if (kind == LoopKind::kSerial && unroll >= extent_of(variable)) kind = LoopKind::kUnrolled;
  return Statement{.kind = Kind::kLoop,
                   .operands = {variable, extent_of(variable)},
                   .loop = kind,
                   .count = unroll,
                   .body = std::move(body)};
}

Block loop_until(const Expression& variable, const Expression& extent, Block body) {
  if (variable->op == Op::kConstant) return when(variable < extent, std::move(body));
  return Statement{
      .kind = Kind::kLoop, .operands = {variable, extent}, .count = 1, .body = std::move(body)};
}

Block unrolled(const Expressions& variables, Block body) {
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
    body = loop(LoopKind::kUnrolled, *variable, std::move(body));
  }
  return body;
}

Block when(const Expression& condition, Block body, Block otherwise) {
  if (is_true(condition)) return body;
  if (is_false(condition) || (body.empty() && otherwise.empty())) return otherwise;
  return Statement{.kind = Kind::kIf,
                   .operands = {condition},
                   .body = std::move(body),
                   .otherwise = std::move(otherwise)};
}

Block store(const Expression& element, const Expression& value) {
  return instruction(Kind::kStore, {element, value});
}

Block let(const Expression& variable, const Expression& value) {
  return instruction(Kind::kLet, {variable, value});
}

Block declare(Buffer buffer) {
  return Statement{.kind = Kind::kDeclare, .buffer = std::move(buffer)};
}

Block comment(std::string text) {
  return Statement{.kind = Kind::kComment, .text = std::move(text)};
}

Block instruction(Kind kind, Expressions operands, int64_t count) {
  return Statement{.kind = kind, .operands = std::move(operands), .count = count};
}

void visit(const Block& block, const std::function<void(const Statement&)>& visitor) {
  for (const Statement& statement : block) {
    visitor(statement);
    visit(statement.body, visitor);
    visit(statement.otherwise, visitor);
  }
}

bool has_barrier(const Block& block) {
  bool found = false;
  visit(block, [&](const Statement& statement) { found |= statement.kind == Kind::kBarrier; });
  return found;
}

Block rewrite(Block block, const std::function<Block(Statement)>& rewriter) {
  Block result;
  for (Statement& statement : block) {
    statement.body = rewrite(std::move(statement.body), rewriter);
    statement.otherwise = rewrite(std::move(statement.otherwise), rewriter);
    result += rewriter(std::move(statement));
  }
  return result;
}

Block map_expressions(Block block, const Replacement& change) {
  for (Statement& statement : block) {
    const size_t first = statement.kind == Kind::kLoop || statement.kind == Kind::kLet ? 1 : 0;
    for (size_t position = first; position < statement.operands.size(); ++position) {
      statement.operands[position] = change(statement.operands[position]);
    }
    statement.body = map_expressions(std::move(statement.body), change);
    statement.otherwise = map_expressions(std::move(statement.otherwise), change);
  }
  return block;
}

Block substitute(Block block, const Substitution& substitution) {
  return map_expressions(std::move(block), [&](const Expression& expression) {
    return substitute(expression, substitution);
  });
}

std::string Names::fresh(const std::string& stem) {
  const int earlier = uses_[stem]++;
  return earlier == 0 ? stem : stem + "_" + std::to_string(earlier + 1);
}

}  // namespace tctune::ir
