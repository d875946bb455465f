#pragma once

#include <string>
#include <vector>

#include "codegen/lang/builder.h"
#include "codegen/lang/solver.h"
#include "codegen/lang/source.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang {

// What the passes over one statement can see.
struct Scope {
  Source& source;
  Solver& solver;
  const syntax::Definition& definition;
  const syntax::Statement& statement;
  const Program& program;            // as far as it has been built
  const std::vector<int>& versions;  // the latest in program.tensors of each of definition.tensors

  // Such as " at p = 2, q = 3", for the indices in the set.
  std::string describe(const Box& witness, IndexSet indices) const;
};

// Without an exponent or a point.
std::string integer_spelling(Number value);

}  // namespace tctune::lang
