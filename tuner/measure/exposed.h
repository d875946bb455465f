#pragma once

#include "codegen/lang/program.h"

namespace tctune::measure {

// The program with every temporary as a further output, so that no statement is fused away. Tensors
// keep their positions, and each output gets a name that no other tensor can have.
lang::Program with_temporaries_exposed(lang::Program program);

}  // namespace tctune::measure
