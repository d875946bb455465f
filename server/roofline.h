#pragma once

#include "codegen/lang/program.h"
#include "db/rankings.h"

namespace tctune::server {

// The fastest units that any of a program's statements can use, so that its roofline is a bound.
db::Arithmetic arithmetic_of(const lang::Program& program);

}  // namespace tctune::server
