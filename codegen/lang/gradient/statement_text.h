#pragma once

#include "codegen/lang/gradient/flow.h"
#include "codegen/lang/gradient/names.h"

namespace tctune::lang::gradient {

// A step as whole lines of TC. What it repeats gets a binding, and a range is stated only if
// inference might not find it.
std::string statement_text(const Flow& flow, const Step& step, const Names& names);

// A formula of sizes.
std::string extent_text(const Formula& extent, const Names& names);

// Appends `piece` after a space, or on a new line after `indent` spaces if the line would be long.
void append_wrapped(std::string& text, const std::string& piece, size_t indent);

}  // namespace tctune::lang::gradient
