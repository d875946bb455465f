#pragma once

#include "codegen/lang/front_end.h"
#include "codegen/lang/source.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang {

// Types a resolved definition at these sizes, infers its ranges and puts it in single-assignment
// form. Sets the program's tensors, statements and sizes.
Program check(Source& source, const syntax::Definition& definition, const Sizes& sizes);

}  // namespace tctune::lang
