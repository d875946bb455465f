#pragma once

#include <string>
#include <vector>

#include "codegen/lang/program.h"

namespace tctune::reference {

// A statement apart from which tensors it concerns.
struct StatementForm {
  // Equal for statements that do the same to tensors of the same types and shapes.
  std::string text;
  // The one that it writes, and then those that it reads, as they first appear.
  std::vector<int> tensors;
};

StatementForm form_of(const lang::Program& program, const lang::Statement& statement);

}  // namespace tctune::reference
