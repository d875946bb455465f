#pragma once

#include "codegen/schedule/stage_space.h"
#include "tctune/v1/target.pb.h"

namespace tctune::codegen {

// A program at one level of fusion, with the mappings of each stage.
struct Arrangement {
  int64_t fusion = 0;
  std::vector<StageSpace> stages;

  // What comes before the names of a stage's choices. A lone stage's options are the top-level
  // ones.
  std::string prefix_of(size_t stage) const;
  Point default_point() const;
};

Machine describe_machine(const v1::Target& target, lang::Numerics numerics);

enum class Wanted : uint8_t { kDefault, kAll };

// The distinct arrangements that agree with the pins, the default first. Throws InputError for
// malformed pins, and InfeasibleError if there is none.
std::vector<Arrangement> arrange(const lang::Program& program, const v1::Target& target,
                                 const v1::Options& pinned, Wanted wanted);

}  // namespace tctune::codegen
