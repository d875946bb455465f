#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/lang/program.h"
#include "tctune/v1/child.pb.h"

// Along a deep program the tolerances grow and the test values overflow, until a wrong kernel could
// pass. So its kernels are checked again as a wide program, in which whatever one stage leaves for
// another is an output, and the other reads an input in its place. A stage is a launch, or the two
// launches of a split reduction.
namespace tctune::measure {

// Whether so many reductions follow each other that the outputs say little about the last ones.
bool is_deep(const lang::Program& program);

// The wide program for a plan with these results, which fit it and are in the order of their
// launches. Plans that store the same tensors in the same stages get the same program and key.
// With no results it is the program itself.
lang::Program separate_stages(const lang::Program& program,
                              std::span<const v1::ResultHint> results);

// Such as "tmp12 in stages[3]", for an output of a wide program.
std::string describe_stage_result(const lang::Tensor& output);

struct SeparatePlan {
  lang::Program program;
  v1::Manifest manifest;  // the same launches, on that program's tensors
  std::vector<v1::ResultHint> results;
};

// Each argument becomes the tensor that its buffer last received, so a plan that reuses a buffer
// too soon still fails. Nothing if there is a single stage, or if the results leave open what some
// argument holds.
std::optional<SeparatePlan> separate_plan(const lang::Program& program,
                                          const v1::Manifest& manifest,
                                          std::span<const v1::ResultHint> results);

}  // namespace tctune::measure
