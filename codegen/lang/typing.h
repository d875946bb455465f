#pragma once

#include <vector>

#include "codegen/lang/scope.h"

namespace tctune::lang {

// An expression with its type in the language. That is the node's type too, except that 16-bit
// arithmetic is carried in float32 nodes.
struct Value {
  Expression node;
  ScalarType type = ScalarType::kInt32;
};

// An arithmetic operation, a minimum or a maximum, carried out as on values of `type`.
Value compute(const Builder& builder, Operation operation, ScalarType type,
              std::vector<Expression> operands);

// Turns the terms of one statement into typed nodes, with sizes and bindings substituted. An index
// is numbered as in syntax::Statement::indices.
class Typer {
 public:
  explicit Typer(const Scope& scope) : scope_(scope), bindings_(scope.statement.clauses.size()) {}

  Value type_term(const syntax::Term& term);
  // Must come before the terms that use the binding.
  void bind(size_t clause);

 private:
  Value type_form(const syntax::Term& term, const std::vector<Value>& operands);
  Value type_read(const syntax::Term& term, const std::vector<Value>& subscripts) const;
  Value type_logic(const syntax::Term& term, const std::vector<Value>& operands) const;
  Value type_operator(const syntax::Term& term, const std::vector<Value>& operands);
  void require_bool(const syntax::Term& term, const Value& value, std::string_view role) const;
  void check_size(const syntax::Term& term, const Node& node) const;

  const Scope& scope_;
  std::vector<Value> bindings_;  // by clause
};

}  // namespace tctune::lang
