#pragma once

#include "codegen/lang/front_end.h"
#include "codegen/lang/intervals.h"
#include "codegen/lang/source.h"
#include "codegen/lang/syntax.h"

namespace tctune::lang {

// Types a resolved definition at these sizes, infers its ranges and puts it in single-assignment
// form. Sets the program's tensors, statements and sizes. `boxes` gains the ranges of each written
// statement's indices.
Program check(Source& source, const syntax::Definition& definition, const Sizes& sizes,
              std::vector<Box>* boxes = nullptr);

// The part of that which needs no sizes.
void check_types(Source& source, const syntax::Definition& definition);

}  // namespace tctune::lang
