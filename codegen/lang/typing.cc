#include "codegen/lang/typing.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lang/limits.h"

namespace tctune::lang {
namespace {

using syntax::Form;
using syntax::Term;

Value plain(Expression node) {
  const ScalarType type = node->type;
  return {std::move(node), type};
}

std::vector<Expression> nodes_of(const std::vector<Value>& values) {
  std::vector<Expression> nodes;
  nodes.reserve(values.size());
  for (const Value& value : values) nodes.push_back(value.node);
  return nodes;
}

std::vector<Expression> cast_all(const Builder& builder, ScalarType type,
                                 std::vector<Expression> nodes) {
  for (Expression& node : nodes) node = builder.cast(type, node);
  return nodes;
}

// ">" and ">=" need their operands swapped.
Operation infix_operation(const std::string& spelling) {
  static const std::map<std::string, Operation> kOperations = {
      {"+", Operation::kAdd},          {"-", Operation::kSubtract},
      {"*", Operation::kMultiply},     {"/", Operation::kDivide},
      {"%", Operation::kRemainder},    {"min", Operation::kMinimum},
      {"max", Operation::kMaximum},    {"<", Operation::kLess},
      {">", Operation::kLess},         {"<=", Operation::kLessOrEqual},
      {">=", Operation::kLessOrEqual}, {"==", Operation::kEqual},
      {"!=", Operation::kNotEqual},    {"&&", Operation::kAnd},
      {"||", Operation::kOr}};
  return kOperations.at(spelling);
}

Value type_call(const Term& term, const std::vector<Value>& operands) {
  const Builder builder(term.offset);
  const bool wide = std::ranges::count(operands, ScalarType::kFloat64, &Value::type) > 0;
  const ScalarType type = wide ? ScalarType::kFloat64 : ScalarType::kFloat32;
  return plain(builder.call(term.name, cast_all(builder, type, nodes_of(operands))));
}

}  // namespace

Value compute(const Builder& builder, Operation operation, ScalarType type,
              std::vector<Expression> operands) {
  const Expression result =
      builder.apply(operation, cast_all(builder, working_type(type), std::move(operands)));
  return {type == ScalarType::kBool ? builder.cast(type, result) : result, type};
}

void Typer::bind(size_t clause) {
  bindings_[clause] = type_term(scope_.statement.clauses[clause].terms[0]);
}

Value Typer::type_term(const Term& term) {
  std::vector<Value> operands;
  operands.reserve(term.operands.size());
  for (const Term& operand : term.operands) operands.push_back(type_term(operand));
  Value value = type_form(term, operands);
  check_size(term, *value.node);
  return value;
}

void Typer::check_size(const Term& term, const Node& node) const {
  const bool too_deep = facts_of(node).depth > kMaxDepth;
  if (!too_deep && facts_of(node).terms <= kMaxExpressionTerms) return;
  scope_.source.fail(
      term.offset,
      fmt::format("with its bindings and conversions written out, this expression is "
                  "{} than the limit of {} operations; split it across statements",
                  too_deep ? "deeper" : "larger", too_deep ? kMaxDepth : kMaxExpressionTerms));
}

Value Typer::type_form(const Term& term, const std::vector<Value>& operands) {
  const Builder builder(term.offset);
  switch (term.form) {
    case Form::kInteger:
      return plain(builder.integer(ScalarType::kInt32, static_cast<int64_t>(term.number)));
    case Form::kReal:
      return plain(builder.real(ScalarType::kFloat32, term.number));
    case Form::kSize:
      return plain(builder.integer(ScalarType::kInt32, scope_.program.sizes[term.symbol].value));
    case Form::kDimension: {
      const Tensor& tensor = scope_.program.tensors[scope_.versions[term.symbol]];
      return plain(
          builder.integer(ScalarType::kInt32, tensor.shape[static_cast<size_t>(term.number)]));
    }
    case Form::kIndex:
      return plain(builder.index(term.symbol));
    case Form::kBinding:
      return bindings_[term.symbol];
    case Form::kCast:
      return plain(builder.cast(term.type, operands[0].node));
    case Form::kRead:
      return type_read(term, operands);
    case Form::kCall:
      return type_call(term, operands);
    case Form::kOperator:
      return type_operator(term, operands);
    case Form::kName:
    case Form::kApply:
      break;
  }
  throw std::logic_error("a name was left unresolved");
}

Value Typer::type_read(const Term& term, const std::vector<Value>& subscripts) const {
  const Builder builder(term.offset);
  std::vector<Expression> nodes;
  for (size_t position = 0; position < subscripts.size(); ++position) {
    const Value& subscript = subscripts[position];
    if (is_float(subscript.type)) {
      scope_.source.fail(term.operands[position].offset,
                         fmt::format("a subscript must be an integer, but this one of '{}' is {}; "
                                     "convert it with int32(...)",
                                     term.name, dtype_name(subscript.type)));
    }
    nodes.push_back(builder.cast(working_type(subscript.type), subscript.node));
  }
  const int version = scope_.versions[term.symbol];
  return plain(builder.read(version, scope_.program.tensors[version].type, std::move(nodes)));
}

void Typer::require_bool(const Term& term, const Value& value, std::string_view role) const {
  if (value.type == ScalarType::kBool) return;
  scope_.source.fail(term.offset, fmt::format("{} must be bool, but this is {}; compare it, as in "
                                              "'x != 0'",
                                              role, dtype_name(value.type)));
}

Value Typer::type_logic(const Term& term, const std::vector<Value>& operands) const {
  const Builder builder(term.offset);
  if (term.name == "?") {
    require_bool(term.operands[0], operands[0], "the condition of '?:'");
    const ScalarType type = promote(operands[1].type, operands[2].type);
    const ScalarType carried = is_float(type) ? working_type(type) : type;
    return {builder.apply(Operation::kSelect,
                          {operands[0].node, builder.cast(carried, operands[1].node),
                           builder.cast(carried, operands[2].node)}),
            type};
  }
  for (size_t position = 0; position < operands.size(); ++position) {
    require_bool(term.operands[position], operands[position], "an operand of '" + term.name + "'");
  }
  const Operation operation = term.name == "!" ? Operation::kNot : infix_operation(term.name);
  return plain(builder.apply(operation, nodes_of(operands)));
}

Value Typer::type_operator(const Term& term, const std::vector<Value>& operands) {
  if (term.name == "?" || term.name == "!" || term.name == "&&" || term.name == "||") {
    return type_logic(term, operands);
  }
  const Builder builder(term.offset);
  const ScalarType type = promote(operands.front().type, operands.back().type);
  const Operation operation =
      operands.size() == 1 ? Operation::kNegate : infix_operation(term.name);
  std::vector<Expression> nodes = nodes_of(operands);
  if (operation >= Operation::kLess) {
    if (term.name[0] == '>') std::swap(nodes[0], nodes[1]);
    return plain(builder.apply(operation, cast_all(builder, working_type(type), std::move(nodes))));
  }
  if (operation == Operation::kRemainder && is_float(type)) {
    scope_.source.fail(term.offset, "'%' takes integers; for floats, write fmod(x, y)");
  }
  if (operation == Operation::kAdd && type == ScalarType::kBool) {
    scope_.source.warn(term.offset,
                       "a sum of bools is a bool; to count them, convert with int32(...)");
  }
  return compute(builder, operation, type, std::move(nodes));
}

}  // namespace tctune::lang
