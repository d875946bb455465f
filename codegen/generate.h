#pragma once

#include <string>
#include <vector>

#include "codegen/lang/program.h"
#include "tctune/v1/bundle.pb.h"
#include "tctune/v1/target.pb.h"

namespace tctune::codegen {

// Raise this whenever the same options give different source.
inline constexpr int kGeneratorVersion = 1;

// What a launch leaves in a buffer, in the program's terms. With it a checker can run a few blocks
// of each launch, compare what they wrote, and take the rest from the reference.
struct LaunchResult {
  std::string buffer;  // a name in the manifest
  int tensor = 0;      // a position in Program::tensors, whose elements start the buffer
  // Above 1, the buffer holds this many partial results, each with the tensor's shape and type.
  // Combining them with its statement's reduction gives the tensor. Blocks that differ only in
  // blockIdx.z write the parts of the same elements.
  int parts = 1;
};

struct Generated {
  std::string source;  // CUDA that includes no header
  // The plan, key, target and complete options, under the program's canonical names.
  v1::Manifest manifest;
  std::vector<std::vector<LaunchResult>> results;  // for each launch
};

// A pure function of the problem key, the target and the options. What `options` leaves out comes
// from the default mapping. Throws InfeasibleError or InputError for options that cannot be used.
Generated generate(const lang::Program& program, const v1::Target& target,
                   const v1::Options& options);

// Each stage and its loop IR after each pass, as text.
std::string dump_stages(const lang::Program& program, const v1::Target& target,
                        const v1::Options& options);

// Replaces the canonical names in a manifest by those of `program`, which has the same key.
void apply_user_names(const lang::Program& program, v1::Manifest& manifest);

}  // namespace tctune::codegen
