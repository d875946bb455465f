#pragma once

#include "codegen/lang/program.h"
#include "tctune/v1/problem.pb.h"

// What the Halide child does, each in the shared memory that came with the request.
namespace tctune::measure {

// Fills memory that has the problem's ReferenceLayout.
void build_reference(const v1::Problem& problem, int memory);

// Computes the outputs in memory that has Layout::of_arguments.
void compute_outputs(const lang::Program& program, int memory);

}  // namespace tctune::measure
