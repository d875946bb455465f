#pragma once

#include <string>

#include "codegen/ir/statement.h"

// The IR as text, for dumps, failure messages and tests.
namespace tctune::ir {

std::string to_string(const Expression& expression);
std::string to_string(const Block& block);

}  // namespace tctune::ir
