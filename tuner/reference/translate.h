#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tuner/reference/error_bounds.h"
#include "tuner/reference/statement_form.h"
#include "tuner/reference/structure.h"

// From a statement's expressions to Halide's.
namespace tctune::reference {

// A tensor as pipelines read it. Halide lists dimensions innermost first.
struct TensorParameters {
  Halide::ImageParam values;
  Halide::ImageParam tolerances;
  bool has_tolerances = false;  // otherwise they are all zero, and no pipeline touches them
};

// What the pipelines of one program share.
struct Context {
  const lang::Program& program;
  Dataflow dataflow;
  bool with_errors = false;
  std::set<int> symmetric_inputs;
  std::vector<TensorParameters> tensors;
};

// Whether a tensor core may compute this product of a sum's term.
bool suits_tensor_cores(const Context& context, const lang::Statement& statement,
                        const lang::Node& node);

// The form's text, and all else in the context that bears on the statement's pipeline. Where these
// are equal, one pipeline serves for both statements.
std::string pipeline_key(const Context& context, const lang::Statement& statement,
                         const StatementForm& form);

// What a statement stores: the value, and then the tolerance unless it is always zero. `unrounded`
// is the operand of the statement's last cast, if it ends with one.
std::vector<Expr> stored_form(const Context& context, const lang::Statement& statement,
                              const Bounded& result, const Bounded& unrounded = {});

class Translator {
 public:
  // `indices` has a value for each axis that the nodes use.
  Translator(const Context& context, const lang::Statement& statement, std::vector<Expr> indices);

  const Bounded& translate(const lang::Node& node);
  // An operand as its user takes it, which for a tensor core may be with fewer digits.
  Bounded operand_of(const lang::Node& user, size_t position);

 private:
  Expr value_of(const lang::Node& node, const std::vector<Bounded>& operands) const;
  Bounded read(const lang::Node& node, const std::vector<Bounded>& subscripts) const;

  const Context& context_;
  const lang::Statement& statement_;
  std::vector<Expr> indices_;
  IndexArithmetic arithmetic_;
  std::unordered_map<const lang::Node*, Bounded> done_;
};

}  // namespace tctune::reference
