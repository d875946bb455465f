#include "codegen/lang/resolver.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "codegen/lang/limits.h"
#include "codegen/lang/vocabulary.h"

namespace tctune::lang {
namespace {

using syntax::Clause;
using syntax::ClauseKind;
using syntax::Declaration;
using syntax::Definition;
using syntax::Form;
using syntax::Name;
using syntax::Term;

using Positions = std::map<std::string, int>;

Positions positions_of(const std::vector<std::string>& names) {
  Positions positions;
  for (const std::string& name : names) positions.emplace(name, positions.size());
  return positions;
}

// Functions that people expect, with what to write instead.
std::string_view substitute_for(std::string_view function) {
  if (function == "abs") return "fabs(x)";
  if (function == "relu") return "fmax(x, 0)";
  if (function == "sigmoid") return "1 / (1 + exp(-x))";
  if (function == "sum") return "a statement with '+=!'";
  return "";
}

class Resolver {
 public:
  Resolver(Source& source, Definition& definition)
      : source_(source),
        definition_(definition),
        sizes_(positions_of(definition.sizes)),
        tensor_positions_(positions_of(definition.tensors)) {}

  void resolve() {
    for (const Declaration& input : definition_.inputs) {
      tensors_.push_back({.rank = input.dimensions.size(), .ready = true});
    }
    for (const Declaration& output : definition_.outputs) {
      tensors_.emplace_back();
      if (output.type) tensors_.back().rank = output.dimensions.size();
    }
    for (syntax::Statement& statement : definition_.statements) enter_target(statement);
    for (syntax::Statement& statement : definition_.statements) resolve_statement(statement);
    check_uses();
  }

 private:
  struct TensorState {
    std::optional<size_t> rank;  // unknown only for a bare output that nothing writes
    bool ready = false;          // an input, or written by an earlier statement
    bool used = false;
  };

  size_t listed_count() const { return definition_.inputs.size() + definition_.outputs.size(); }

  void enter_target(syntax::Statement& statement) {
    const Name& target = statement.target;
    if (sizes_.contains(target.text)) {
      source_.fail(target.offset, fmt::format("'{}' is a size and cannot be written", target.text));
    }
    const auto [entry, is_new] = tensor_positions_.emplace(target.text, tensors_.size());
    if (is_new) {
      definition_.tensors.push_back(target.text);
      tensors_.emplace_back();
    }
    statement.tensor = entry->second;
    TensorState& tensor = tensors_[statement.tensor];
    if (tensor.ready) {
      source_.fail(target.offset, fmt::format("'{}' is an input, and inputs are read-only; write "
                                              "to a new tensor",
                                              target.text));
    }
    if (tensor.rank && *tensor.rank != statement.left.size()) {
      source_.fail(target.offset, fmt::format("'{}' has rank {}, but is written here with rank {}",
                                              target.text, *tensor.rank, statement.left.size()));
    }
    tensor.rank = statement.left.size();
  }

  void resolve_statement(syntax::Statement& statement) {
    statement_ = &statement;
    locals_.clear();
    for (const Name& index : statement.left) {
      if (locals_.contains(index.text)) {
        source_.fail(index.offset, fmt::format("'{}' appears twice on the left side; use two "
                                               "indices, and compare them with ?:",
                                               index.text));
      }
      declare_index(index);
    }
    std::set<int> ranged;
    for (size_t position = 0; position < statement.clauses.size(); ++position) {
      resolve_clause(statement.clauses[position], static_cast<int>(position), ranged);
    }
    resolve_term(statement.value);
    check_plain_assignment(statement);
    for (Term& argument : statement.equivalent) resolve_term(argument);
    tensors_[statement.tensor].ready = true;
  }

  void resolve_clause(Clause& clause, int position, std::set<int>& ranged) {
    if (clause.kind == ClauseKind::kRange) {
      clause.index = declare_index(clause.name);
      if (!ranged.insert(clause.index).second) {
        source_.fail(clause.name.offset, fmt::format("'{}' already has a range", clause.name.text));
      }
    }
    for (Term& term : clause.terms) resolve_term(term);
    if (clause.kind != ClauseKind::kBinding) return;
    if (const std::string_view meaning = meaning_of(clause.name.text); !meaning.empty()) {
      source_.fail(clause.name.offset,
                   fmt::format("'{}' is already {}; a binding needs a new name, and must come "
                               "before the clauses that use it",
                               clause.name.text, meaning));
    }
    locals_[clause.name.text] = {Form::kBinding, position};
  }

  void check_plain_assignment(const syntax::Statement& statement) const {
    if (statement.reduction != Reduction::kNone) return;
    if (statement.indices.size() == statement.left.size()) return;
    const Name& index = statement.indices[statement.left.size()];
    source_.fail(index.offset,
                 fmt::format("'{}' is not on the left side, which makes it a reduction index, but "
                             "'=' does not reduce; use '+=!', '*=!', 'min=!' or 'max=!'{}",
                             index.text, misspelling_remark(definition_, index.text)));
  }

  // Empty if the name is free in this statement.
  std::string_view meaning_of(const std::string& name) const {
    if (const auto local = locals_.find(name); local != locals_.end()) {
      return local->second.first == Form::kIndex ? "an index" : "a binding";
    }
    if (sizes_.contains(name)) return "a size";
    const auto tensor = tensor_positions_.find(name);
    return tensor != tensor_positions_.end() && tensors_[tensor->second].ready ? "a tensor" : "";
  }

  int declare_index(const Name& name) {
    const auto local = locals_.find(name.text);
    if (local != locals_.end() && local->second.first == Form::kIndex) return local->second.second;
    if (const std::string_view meaning = meaning_of(name.text); !meaning.empty()) {
      source_.fail(name.offset, fmt::format("'{}' is {}, but an index is needed here; choose "
                                            "another name",
                                            name.text, meaning));
    }
    const auto position = static_cast<int>(statement_->indices.size());
    if (position == kMaxIndices) {
      source_.fail(name.offset,
                   fmt::format("too many indices in one statement; the limit is {}", kMaxIndices));
    }
    statement_->indices.push_back(name);
    locals_[name.text] = {Form::kIndex, position};
    return position;
  }

  void resolve_term(Term& term) {
    if (term.form == Form::kName) resolve_name(term);
    if (term.form == Form::kApply) resolve_application(term);
    if (term.form == Form::kDimension) resolve_dimension(term);
    for (Term& operand : term.operands) resolve_term(operand);
  }

  void resolve_name(Term& term) {
    const auto tensor = tensor_positions_.find(term.name);
    if (const auto local = locals_.find(term.name); local != locals_.end()) {
      std::tie(term.form, term.symbol) = local->second;
    } else if (const auto size = sizes_.find(term.name); size != sizes_.end()) {
      term.form = Form::kSize;
      term.symbol = size->second;
    } else if (tensor != tensor_positions_.end() &&
               (tensors_[tensor->second].ready || tensors_[tensor->second].rank == 0)) {
      resolve_read(term);
    } else {
      term.form = Form::kIndex;
      term.symbol = declare_index({term.name, term.offset});
    }
  }

  // Sets the term's symbol and returns the tensor's rank.
  size_t use_tensor(Term& term) {
    term.symbol = tensor_positions_.at(term.name);
    TensorState& tensor = tensors_[term.symbol];
    if (!tensor.ready) {
      const bool hides = builtin_arity(term.name) > 0 || type_named(term.name);
      source_.fail(term.offset,
                   fmt::format("'{}' is read before any statement has written it{}", term.name,
                               hides ? "; the tensor hides the builtin of that name" : ""));
    }
    tensor.used = tensor.used || term.symbol != statement_->tensor;
    return tensor.rank.value_or(0);
  }

  void resolve_read(Term& term) {
    term.form = Form::kRead;
    const size_t rank = use_tensor(term);
    if (term.operands.size() == rank) return;
    source_.fail(term.offset, fmt::format("'{}' has rank {}, so it needs {}, not {}", term.name,
                                          rank, counted(rank, "subscript"), term.operands.size()));
  }

  void resolve_dimension(Term& term) {
    if (!tensor_positions_.contains(term.name)) {
      source_.fail(term.offset, fmt::format("'{}' is not a tensor, so it has no dimensions{}",
                                            term.name, suggest(term.name, definition_.tensors)));
    }
    const size_t rank = use_tensor(term);
    if (term.number < static_cast<double>(rank)) return;
    source_.fail(term.offset, fmt::format("'{}' has rank {}, so it has no dimension {}; they count "
                                          "from 0",
                                          term.name, rank, term.number));
  }

  void resolve_application(Term& term) {
    if (tensor_positions_.contains(term.name)) return resolve_read(term);
    const std::optional<ScalarType> type = type_named(term.name);
    const size_t arity = type ? 1 : builtin_arity(term.name);
    if (const std::string_view meaning = meaning_of(term.name); !meaning.empty()) {
      source_.fail(term.offset,
                   fmt::format("'{}' is {} here, so it takes no arguments{}", term.name, meaning,
                               arity > 0 ? "; it hides the builtin of that name" : ""));
    }
    if (arity == 0) fail_unknown(term);
    if (term.operands.size() != arity) {
      source_.fail(term.offset, fmt::format("'{}' takes {}, not {}", term.name,
                                            counted(arity, "argument"), term.operands.size()));
    }
    term.form = type ? Form::kCast : Form::kCall;
    term.type = type.value_or(term.type);
  }

  [[noreturn]] void fail_unknown(const Term& term) const {
    std::string mend = suggest(term.name, definition_.tensors);
    if (mend.empty()) mend = suggest(term.name, builtin_names());
    if (!substitute_for(term.name).empty())
      mend = fmt::format("; write {}", substitute_for(term.name));
    if (mend.empty()) mend = ", and one definition cannot call another";
    source_.fail(term.offset,
                 fmt::format("'{}' is neither a tensor nor a builtin{}", term.name, mend));
  }

  void check_uses() {
    const auto temporaries = std::span(definition_.tensors).subspan(listed_count());
    for (const Declaration& output : definition_.outputs) {
      if (tensors_[tensor_positions_.at(output.name.text)].ready) continue;
      source_.fail(output.name.offset,
                   fmt::format("the output '{}' is never written{}", output.name.text,
                               suggest(output.name.text, temporaries)));
    }
    for (const syntax::Statement& statement : definition_.statements) {
      TensorState& tensor = tensors_[statement.tensor];
      if (tensor.used || static_cast<size_t>(statement.tensor) < listed_count()) continue;
      tensor.used = true;
      source_.warn(
          statement.target.offset,
          fmt::format("'{}' is neither read nor listed as an output, so it is not computed",
                      statement.target.text));
    }
  }

  Source& source_;
  Definition& definition_;
  Positions sizes_;
  Positions tensor_positions_;
  std::vector<TensorState> tensors_;
  syntax::Statement* statement_ = nullptr;
  std::map<std::string, std::pair<Form, int>> locals_;  // the statement's indices and bindings
};

// Inputs declare their size names, and outputs only refer to them.
void resolve_dimensions(Declaration& declaration, bool declares, Positions& sizes,
                        Definition& definition) {
  for (Term& dimension : declaration.dimensions) {
    if (dimension.form != Form::kName) continue;
    if (declares && sizes.emplace(dimension.name, sizes.size()).second) {
      definition.sizes.push_back(dimension.name);
    }
    if (const auto size = sizes.find(dimension.name); size != sizes.end()) {
      dimension.form = Form::kSize;
      dimension.symbol = size->second;
    }
  }
}

}  // namespace

void resolve_signature(const Source& source, Definition& definition) {
  Positions sizes;
  for (Declaration& input : definition.inputs) {
    if (!input.type) {
      source.fail(
          input.name.offset,
          fmt::format("the input '{0}' needs a type, as in 'float(N) {0}'", input.name.text));
    }
    resolve_dimensions(input, true, sizes, definition);
  }
  for (Declaration& output : definition.outputs)
    resolve_dimensions(output, false, sizes, definition);
  if (definition.outputs.empty()) {
    source.fail(definition.name.offset,
                fmt::format("'{}' has no outputs; list them after '->'", definition.name.text));
  }
  std::set<std::string_view> seen;
  for (const auto* declarations : {&definition.inputs, &definition.outputs}) {
    for (const Declaration& declaration : *declarations) {
      const Name& name = declaration.name;
      if (sizes.contains(name.text) || !seen.insert(name.text).second) {
        source.fail(name.offset,
                    fmt::format("'{}' also names {}; choose another name", name.text,
                                sizes.contains(name.text) ? "a size" : "an earlier tensor"));
      }
      definition.tensors.push_back(name.text);
    }
  }
}

void resolve(Source& source, Definition& definition) {
  resolve_signature(source, definition);
  Resolver(source, definition).resolve();
}

std::string misspelling_remark(const Definition& definition, const std::string& index) {
  if (index == "true" || index == "false")
    return ". TC has no 'true' or 'false'; write bool(1) or bool(0)";
  // Indices are mostly in lower case and sizes in upper case, so m beside M is no slip.
  const bool like_an_index = index.size() <= 2 && std::islower(static_cast<uint8_t>(index[0])) != 0;
  if (like_an_index) return "";
  std::string mend = suggest(index, definition.sizes);
  if (mend.empty()) mend = suggest(index, definition.tensors);
  if (mend.empty()) mend = "; the sizes are " + quoted_list(definition.sizes);
  return fmt::format(". '{}' is an index only because no size or tensor has that name{}", index,
                     mend);
}

}  // namespace tctune::lang
