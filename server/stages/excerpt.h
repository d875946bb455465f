#pragma once

#include <string>
#include <vector>

#include "codegen/lang/front_end.h"

namespace tctune::server {

// Some statements of a checked program.
struct Excerpt {
  std::vector<int> statements;  // positions in Program::statements, ascending
  std::vector<int> outputs;     // positions in Program::tensors, in the order of their statements
};

// The excerpt as a program of its own, whose inputs are whatever it reads and does not write. Its
// key depends on what the statements compute, and not on how they were spelt or what surrounds
// them. It is written as a person would write it, so a plain matrix product has its usual key.
lang::PlainProblem write_excerpt(const lang::Program& program, const Excerpt& excerpt,
                                 const std::string& name);

// Positions in Program::tensors, in the order of their first reads.
std::vector<int> tensors_read_by(const lang::Statement& statement);

}  // namespace tctune::server
