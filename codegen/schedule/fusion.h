#pragma once

#include "codegen/schedule/stage.h"

namespace tctune::codegen {

// The values of Options.fusion.
enum class Fusion : uint8_t { kNone, kPointwise, kRows, kEager };

struct FusedProgram {
  std::vector<Stage> stages;  // in the order in which they run
  bool recomputes = false;    // whether fusion made some value be computed more than once
};

// Groups the steps of `program`, from translate(), into kernels for a GPU with this many SMs.
FusedProgram fuse(const lang::Program& program, const std::vector<Step>& steps, Fusion level,
                  int multiprocessors);

}  // namespace tctune::codegen
