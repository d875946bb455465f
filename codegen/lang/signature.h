#pragma once

#include "codegen/lang/front_end.h"
#include "codegen/lang/syntax.h"

// Matching what a caller gives against what a definition takes. infer_sizes() is in front_end.h.
namespace tctune::lang {

// For a definition whose signature has been resolved.
Signature to_signature(const syntax::Definition& definition);

// The value of each of `names`. Throws InputError if one is missing, unknown or out of range.
std::vector<Size> order_sizes(const std::string& definition, const std::vector<std::string>& names,
                              const Sizes& given);

}  // namespace tctune::lang
