#include "codegen/lang/checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "codegen/lang/arithmetic_check.h"
#include "codegen/lang/assignment.h"
#include "codegen/lang/limits.h"
#include "codegen/lang/ranges.h"
#include "codegen/lang/renumber.h"
#include "codegen/lang/resolver.h"
#include "codegen/lang/signature.h"
#include "codegen/lang/typing.h"

namespace tctune::lang {
namespace {

using syntax::ClauseKind;
using syntax::Form;

constexpr int kUnwritten = -1;

std::string shape_spelling(const std::vector<int64_t>& shape) {
  return fmt::format("({})", fmt::join(shape, ", "));
}

[[noreturn]] void fail_bound(const Scope& scope, const syntax::Term& term) {
  scope.source.fail(term.offset,
                    "a range's bounds must be integer expressions of literals and sizes, with no "
                    "floats or builtins");
}

// What is asked of one bound of an `in` clause at any sizes.
void check_bound(const Scope& scope, const syntax::Term& term, const Value& bound) {
  const Facts& facts = facts_of(*bound.node);
  if (facts.reads) {
    scope.source.fail(term.offset,
                      "a range cannot depend on a tensor's values, not even a scalar "
                      "input's; use a size or a template constant");
  }
  if (facts.indices != 0) {
    const std::string& index = scope.statement.indices[std::countr_zero(facts.indices)].text;
    scope.source.fail(term.offset,
                      fmt::format("a range cannot depend on the index '{}'; give it fixed "
                                  "bounds, and select with ?:{}",
                                  index, misspelling_remark(scope.definition, index)));
  }
  if (is_float(bound.type)) fail_bound(scope, term);
}

Number bound_of(const Scope& scope, const syntax::Term& term, const Value& bound) {
  check_bound(scope, term, bound);
  check_arithmetic(scope, *bound.node, {});
  if (bound.node->operation != Operation::kConstant) fail_bound(scope, term);
  return number_of(*bound.node);
}

Interval range_of_clause(const Scope& scope, const syntax::Clause& clause, Typer& typer) {
  const Number begin = bound_of(scope, clause.terms[0], typer.type_term(clause.terms[0]));
  const Number end = bound_of(scope, clause.terms[1], typer.type_term(clause.terms[1]));
  const bool is_left = static_cast<size_t>(clause.index) < scope.statement.left.size();
  if (begin >= end || (is_left && begin < 0)) {
    scope.source.fail(
        clause.name.offset,
        fmt::format("the range {}:{} of '{}' {}", integer_spelling(begin), integer_spelling(end),
                    clause.name.text,
                    begin >= end ? "is empty; its end must be above its start"
                                 : "is negative at its start, but tensors start at 0"));
  }
  return {begin, end - 1};
}

bool reads_left_element(const Node& read) {
  for (size_t position = 0; position < read.operands.size(); ++position) {
    const Node& subscript = *read.operands[position];
    if (subscript.operation != Operation::kIndex ||
        static_cast<size_t>(subscript.integer) != position)
      return false;
  }
  return true;
}

class Checker {
 public:
  Checker(Source& source, const syntax::Definition& definition)
      : source_(source),
        definition_(definition),
        solver_(source),
        versions_(definition.tensors.size(), kUnwritten) {}

  // Every size and every range stands at 1, and nothing is asked of them.
  void check_types() {
    has_sizes_ = false;
    for (const std::string& name : definition_.sizes) program_.sizes.push_back({name, 1});
    check_statements(nullptr);
  }

  Program check(const Sizes& sizes, std::vector<Box>* boxes) {
    program_.sizes = order_sizes(definition_.name.text, definition_.sizes, sizes);
    check_statements(boxes);
    const auto outputs =
        std::span(versions_).subspan(definition_.inputs.size(), definition_.outputs.size());
    for (size_t position = 0; position < outputs.size(); ++position) {
      check_declared_shape(definition_.outputs[position], program_.tensors[outputs[position]]);
    }
    return prune_and_renumber(std::move(program_), outputs);
  }

 private:
  void check_statements(std::vector<Box>* boxes) {
    for (const syntax::Declaration& input : definition_.inputs) add_input(input);
    for (const syntax::Statement& statement : definition_.statements) {
      Box box = check_statement({source_, solver_, definition_, statement, program_, versions_});
      if (boxes != nullptr) boxes->push_back(std::move(box));
    }
  }

  int64_t size_of(const syntax::Term& dimension) const {
    return dimension.form == Form::kSize ? program_.sizes[dimension.symbol].value
                                         : static_cast<int64_t>(dimension.number);
  }

  void check_bytes(const Tensor& tensor, int offset) const {
    Number bytes = byte_size(tensor.type);
    for (const int64_t dimension : tensor.shape) bytes *= dimension;
    if (bytes <= kMaxTensorBytes) return;
    source_.fail(offset,
                 fmt::format("'{}' is too large: its shape {} takes {} bytes, and the limit "
                             "for a tensor is {} GiB",
                             tensor.name, shape_spelling(tensor.shape), integer_spelling(bytes),
                             kMaxTensorBytes >> 30));
  }

  void add_input(const syntax::Declaration& input) {
    Tensor tensor{.name = input.name.text, .type = input.type.value_or(ScalarType::kFloat32)};
    for (const syntax::Term& dimension : input.dimensions)
      tensor.shape.push_back(size_of(dimension));
    check_bytes(tensor, input.name.offset);
    versions_[program_.tensors.size()] = static_cast<int>(program_.tensors.size());
    program_.tensors.push_back(std::move(tensor));
  }

  void check_declared_shape(const syntax::Declaration& output, const Tensor& tensor) const {
    for (size_t position = 0; position < output.dimensions.size(); ++position) {
      const syntax::Term& dimension = output.dimensions[position];
      if (dimension.form == Form::kName || size_of(dimension) == tensor.shape[position]) continue;
      source_.fail(
          dimension.offset,
          fmt::format("dimension {} of '{}' is declared as {}, but its statements give it the "
                      "shape {}",
                      position, tensor.name, size_of(dimension), shape_spelling(tensor.shape)));
    }
  }

  void count_terms(const Scope& scope, const Node& node) {
    terms_ += facts_of(node).terms;
    if (terms_ <= kMaxProgramTerms) return;
    source_.fail(
        scope.statement.target.offset,
        fmt::format("with its bindings written out, the program is larger than the limit of "
                    "{} operations",
                    kMaxProgramTerms));
  }

  // Returns the expressions of the `exists` clauses.
  std::vector<Expression> apply_clauses(const Scope& scope, Typer& typer, RangeInference& ranges) {
    std::vector<Expression> lent;
    for (size_t position = 0; position < scope.statement.clauses.size(); ++position) {
      const syntax::Clause& clause = scope.statement.clauses[position];
      if (clause.kind == ClauseKind::kBinding) {
        typer.bind(position);
      } else if (clause.kind == ClauseKind::kRange && !has_sizes_) {
        for (const syntax::Term& term : clause.terms) {
          check_bound(scope, term, typer.type_term(term));
        }
      } else if (clause.kind == ClauseKind::kRange) {
        ranges.pin(clause.index, range_of_clause(scope, clause, typer));
      } else {
        lent.push_back(typer.type_term(clause.terms[0]).node);
        count_terms(scope, *lent.back());
      }
    }
    return lent;
  }

  Box check_statement(const Scope& scope) {
    const syntax::Statement& statement = scope.statement;
    const int previous = versions_[statement.tensor];
    Typer typer(scope);
    RangeInference ranges(scope);
    std::vector<Expression> bounding = apply_clauses(scope, typer, ranges);
    const Value value = typer.type_term(statement.value);
    count_terms(scope, *value.node);
    for (const syntax::Term& argument : statement.equivalent) typer.type_term(argument);
    note_reads(*value.node, previous);

    bounding.push_back(value.node);
    if (previous != kUnwritten && statement.reduction != Reduction::kNone) {
      bounding.push_back(read_element(Builder(statement.target.offset), program_, previous));
    }
    for (const Expression& expression : bounding) ranges.add_reads(*expression);
    Box box = has_sizes_ ? ranges.solve() : Box(statement.indices.size());
    const Tensor tensor = written_tensor(scope, value, box);
    if (has_sizes_) {
      ranges.check_preconditions();
      check_iterations(scope, *value.node, box);
      check_arithmetic(scope, *value.node, box);
    }
    warn_about_start(scope, value, box);

    const size_t first_new = program_.tensors.size();
    append_assignment(
        {statement, tensor, previous == kUnwritten ? std::nullopt : std::optional(previous), value,
         box, source_.line_of(statement.target.offset)},
        program_);
    for (const Tensor& added : std::span(program_.tensors).subspan(first_new)) {
      check_bytes(added, statement.target.offset);
    }
    versions_[statement.tensor] = static_cast<int>(program_.tensors.size()) - 1;
    return box;
  }

  void note_reads(const Node& node, int own) {
    if (node.operation == Operation::kRead) {
      const std::string& name = program_.tensors[node.integer].name;
      if (node.integer != own) {
        read_elsewhere_.insert(name);
      } else if (!reads_left_element(node)) {
        source_.fail(
            facts_of(node).offset,
            fmt::format("an update may read '{}' only at the left side's own indices; write "
                        "to a new tensor instead",
                        name));
      }
    }
    for (const Expression& operand : node.operands) note_reads(*operand, own);
  }

  Tensor written_tensor(const Scope& scope, const Value& value, const Box& box) {
    const syntax::Statement& statement = scope.statement;
    Tensor tensor{.name = statement.target.text, .role = Role::kTemporary, .type = value.type};
    for (size_t index = 0; index < statement.left.size(); ++index) {
      tensor.shape.push_back(static_cast<int64_t>(box[index].high) + 1);
    }
    if (const int previous = versions_[statement.tensor]; previous != kUnwritten) {
      check_update(statement, program_.tensors[previous], tensor);
      tensor.type = program_.tensors[previous].type;
      return tensor;
    }
    const size_t output = statement.tensor - definition_.inputs.size();
    if (output < definition_.outputs.size()) {
      tensor.type = definition_.outputs[output].type.value_or(value.type);
    }
    if (promote(value.type, tensor.type) != tensor.type) {
      source_.fail(
          statement.operator_offset,
          fmt::format("'{0}' is declared as {1}, but the right side is {2}, which is wider; "
                      "convert it with {1}(...)",
                      tensor.name, dtype_name(tensor.type), dtype_name(value.type)));
    }
    return tensor;
  }

  void check_update(const syntax::Statement& statement, const Tensor& before, const Tensor& after) {
    if (promote(after.type, before.type) != before.type) {
      source_.warn(statement.operator_offset,
                   fmt::format("this narrows {} to {}, the type that '{}' already has",
                               dtype_name(after.type), dtype_name(before.type), before.name));
    }
    if (after.shape == before.shape) return;
    const int offset = statement.target.offset;
    const std::string change =
        fmt::format("'{}' from the shape {} to {}", before.name, shape_spelling(before.shape),
                    shape_spelling(after.shape));
    if (!std::ranges::equal(after.shape, before.shape, std::less_equal<>())) {
      source_.fail(offset,
                   fmt::format("an update cannot widen {}; narrow it with 'where'", change));
    }
    if (read_elsewhere_.contains(before.name)) {
      source_.fail(offset,
                   fmt::format("this update would shrink {}, but another tensor has already "
                               "read it; write to a new tensor instead",
                               change));
    }
    source_.warn(offset, "this update shrinks " + change);
  }

  void check_iterations(const Scope& scope, const Node& value, const Box& box) const {
    Number iterations = 1;
    for (size_t index = 0; index < box.size(); ++index) {
      if (index < scope.statement.left.size()) {
        iterations *= box[index].high + 1;
      } else if (contains(facts_of(value).indices, index)) {
        iterations *= box[index].count();
      }
    }
    if (iterations <= kMaxIterations) return;
    source_.fail(
        scope.statement.target.offset,
        fmt::format("this statement is too large: it takes {} steps, and the limit is 2^{}",
                    integer_spelling(iterations), std::countr_zero(uint64_t{kMaxIterations})));
  }

  // Warns wherever what the tensor starts from may not be what the user expects.
  void warn_about_start(const Scope& scope, const Value& value, const Box& box) {
    const syntax::Statement& statement = scope.statement;
    const std::string& name = statement.target.text;
    const bool is_update = versions_[statement.tensor] != kUnwritten;
    const bool reduces = statement.reduction != Reduction::kNone;
    const std::string resetting = syntax::assignment_spelling(statement.reduction, true);
    if (reduces && !statement.resets && !is_update) {
      source_.warn(
          statement.operator_offset,
          fmt::format("'{0}' has not been written yet, so this starts afresh as '{1}' does; "
                      "write '{1}'",
                      name, resetting));
    }
    if (statement.resets && is_update) {
      source_.warn(
          statement.operator_offset,
          fmt::format("'{}' resets '{}', where the original Tensor Comprehensions kept its "
                      "contents; drop the '!' to keep them",
                      resetting, name));
    }
    if (statement.reduction == Reduction::kSum && value.type == ScalarType::kBool) {
      source_.warn(statement.operator_offset,
                   "a sum of bools is a bool; to count them, convert with int32(...)");
    }
    const std::string_view below = is_update && !statement.resets ? "keep their contents"
                                   : reduces ? "hold the reduction's start value"
                                             : "hold 0";
    for (size_t index = 0; index < statement.left.size(); ++index) {
      if (box[index].low == 0) continue;
      source_.warn(
          statement.left[index].offset,
          fmt::format("'{}' starts at {}, so the positions of '{}' below that {}",
                      statement.left[index].text, integer_spelling(box[index].low), name, below));
    }
  }

  Source& source_;
  const syntax::Definition& definition_;
  Solver solver_;
  Program program_;
  std::vector<int> versions_;
  std::set<std::string> read_elsewhere_;  // tensors that another tensor's statement has read
  int terms_ = 0;
  bool has_sizes_ = true;
};

}  // namespace

Program check(Source& source, const syntax::Definition& definition, const Sizes& sizes,
              std::vector<Box>* boxes) {
  return Checker(source, definition).check(sizes, boxes);
}

void check_types(Source& source, const syntax::Definition& definition) {
  Checker(source, definition).check_types();
}

}  // namespace tctune::lang
