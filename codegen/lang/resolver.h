#pragma once

#include "codegen/lang/source.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang {

// Checks the inputs and outputs, and enters them and their sizes in the definition's tables.
void resolve_signature(const Source& source, syntax::Definition& definition);

// Does that, then says what each name in the statements is, and applies every rule that needs
// neither sizes nor types. Later passes go by symbols alone, which keeps them blind to names.
void resolve(Source& source, syntax::Definition& definition);

// A remark for an index that may have been meant as a size or a tensor. Usually empty.
std::string misspelling_remark(const syntax::Definition& definition, const std::string& index);

}  // namespace tctune::lang
