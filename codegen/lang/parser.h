#pragma once

#include <string_view>

#include "codegen/lang/source.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang {

// Parses the whole text and returns the definition of this name, or the only one if `name` is
// empty.
syntax::Definition parse_definition(const Source& source, std::string_view name);

}  // namespace tctune::lang
