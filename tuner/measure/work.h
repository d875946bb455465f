#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "codegen/lang/program.h"
#include "tctune/v1/child.pb.h"

// How much work a plan should be, known before it runs. Budgets and deadlines scale with it.
namespace tctune::measure {

// For each launch, the warp instructions of a plain kernel that does its share of the program.
// Without hints each launch is taken to do all of it.
std::vector<double> expected_instructions(const lang::Program& program,
                                          const v1::Manifest& manifest,
                                          std::span<const v1::ResultHint> hints);

// The same for a bundle that may be written by hand: its program's work if it names one, and at
// least that of a matrix product over its largest tensor.
std::vector<double> guessed_instructions(const v1::Manifest& manifest);

// The warp instructions after which one block is taken to be in an endless loop.
int64_t block_budget(double expected_instructions, const v1::Launch& launch);

// The program that a manifest names, if it does and its text is still valid.
std::optional<lang::Program> program_of(const v1::Manifest& manifest);

// The iterations of all statements.
double count_iterations(const lang::Program& program);

}  // namespace tctune::measure
