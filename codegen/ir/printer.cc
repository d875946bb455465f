#include "codegen/ir/printer.h"

#include <fmt/format.h>

namespace tctune::ir {
namespace {

// In the order of their enumerations.
constexpr const char* kOperations[] = {
    "",   "",    "",    "",   "/",  "%",      "^", "min",     "max",  "clamp",  "",
    "",   "neg", "+",   "-",  "*",  "/",      "%", "min",     "max",  "<",      "<=",
    "==", "!=",  "not", "&&", "||", "select", "",  "shuffle", "tf32", "opaque", "displaced"};
constexpr const char* kStatements[] = {"for",
                                       "if",
                                       "store",
                                       "let",
                                       "declare",
                                       "#",
                                       "barrier",
                                       "copy",
                                       "async_copy",
                                       "async_commit",
                                       "async_wait",
                                       "load_matrices",
                                       "load_matrices_transposed",
                                       "multiply_matrices"};
constexpr const char* kLoops[] = {"serial", "unrolled", "vector", "part", "block", "thread"};
constexpr const char* kSpaces[] = {"global", "shared", "register"};

std::string list(const Expressions& expressions) {
  std::vector<std::string> texts;
  for (const Expression& expression : expressions) texts.push_back(to_string(expression));
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string sum_text(const Node& sum) {
  std::string text;
  for (size_t position = 0; position < sum.operands.size(); ++position) {
    const int64_t coefficient = sum.coefficients[position];
    if (coefficient < 0 || position > 0) text += coefficient < 0 ? " - " : " + ";
    if (std::abs(coefficient) != 1) text += fmt::format("{} * ", std::abs(coefficient));
    text += to_string(sum.operands[position]);
  }
  if (sum.integer == 0) return text;
  return fmt::format("{} {} {}", text, sum.integer < 0 ? '-' : '+', std::abs(sum.integer));
}

std::string operand_text(const Expression& operand) {
  return operand->op == Op::kSum ? "(" + to_string(operand) + ")" : to_string(operand);
}

std::string heading(const Statement& statement) {
  const char* name = kStatements[static_cast<int>(statement.kind)];
  const Expressions& operands = statement.operands;
  switch (statement.kind) {
    case Kind::kLoop:
      return fmt::format("for {} in 0:{} ({})", to_string(operands[0]), to_string(operands[1]),
                         kLoops[static_cast<int>(statement.loop)]);
    case Kind::kStore:
    case Kind::kLet:
      return fmt::format("{} = {}", to_string(operands[0]), to_string(operands[1]));
    case Kind::kDeclare: {
      const BufferInfo& buffer = *statement.buffer;
      return fmt::format("{} {} {}[{}]", kSpaces[static_cast<int>(buffer.space)],
                         dtype_name(buffer.type), buffer.name, fmt::join(buffer.shape, ", "));
    }
    case Kind::kComment:
      return "# " + statement.text;
    default:
      return fmt::format("{}{}{}{}", name,
                         statement.count > 0 ? fmt::format("<{}>", statement.count) : "",
                         operands.empty() ? "" : " ", list(operands));
  }
}

void append(const Block& block, int depth, std::string& text) {
  for (const Statement& statement : block) {
    text += std::string(2 * depth, ' ') + heading(statement) + "\n";
    append(statement.body, depth + 1, text);
    if (!statement.otherwise.empty()) text += std::string(2 * depth, ' ') + "else\n";
    append(statement.otherwise, depth + 1, text);
  }
}

}  // namespace

std::string to_string(const Expression& expression) {
  const Node& node = *expression;
  const char* name = kOperations[static_cast<int>(node.op)];
  switch (node.op) {
    case Op::kConstant:
      return is_float(node.type) ? fmt::format("{:#}", node.real) : fmt::format("{}", node.integer);
    case Op::kVariable:
      return node.name;
    case Op::kLoad:
      return fmt::format("{}[{}]", node.buffer->name, list(node.operands));
    case Op::kSum:
      return sum_text(node);
    case Op::kQuotient:
    case Op::kModulo:
      return fmt::format("({} {} {})", operand_text(node.operands[0]), name, node.integer);
    case Op::kClamp:
      return fmt::format("clamp({}, {})", list(node.operands), node.integer);
    case Op::kIsNegative:
      return fmt::format("({} < 0)", list(node.operands));
    case Op::kCast:
      return fmt::format("{}({})", dtype_name(node.type), list(node.operands));
    case Op::kCall:
      return fmt::format("{}({})", node.name, list(node.operands));
    default:
      if (!node.name.empty()) return fmt::format("{}({})", node.name, list(node.operands));
      if (std::isalpha(name[0]) != 0) return fmt::format("{}({})", name, list(node.operands));
      return fmt::format("({} {} {})", operand_text(node.operands[0]), name,
                         operand_text(node.operands[1]));
  }
}

std::string to_string(const Block& block) {
  std::string text;
  append(block, 0, text);
  return text;
}

}  // namespace tctune::ir
