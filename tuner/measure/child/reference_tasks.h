#pragma once

#include <span>

#include "codegen/lang/program.h"
#include "tctune/v1/child.pb.h"
#include "tctune/v1/problem.pb.h"

// What the Halide child does, each in the shared memory that came with the request.
namespace tctune::measure {

// Fills memory that has the ReferenceLayout of the problem's program, or rather of
// what separate_stages() makes of it and `separated`.
void build_reference(const v1::Problem& problem, std::span<const v1::ResultHint> separated,
                     int memory);

// Computes the outputs in memory that has Layout::of_arguments.
void compute_outputs(const lang::Program& program, int memory);

}  // namespace tctune::measure
