#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/schedule/stage_space.h"
#include "server/stages/excerpt.h"
#include "tctune/v1/options.pb.h"
#include "tctune/v1/problem.pb.h"
#include "tctune/v1/target.pb.h"

// A program cut at its fused stages into problems of their own.
namespace tctune::server {

// The stages that are the same problem and have the same pins. A *mapping* of one is a point of its
// `space`, with no prefix and no level of fusion.
struct DistinctStage {
  codegen::StageSpace space;  // of its first occurrence in the whole program
  // These three are empty if no program gives just this stage.
  std::string key;
  v1::Problem problem;
  v1::Options pins;  // they keep a search of the problem to this stage and its pins

  // Whether there is a problem to search, with more than one mapping.
  bool can_be_tuned() const;
  bool offers(const codegen::Point& mapping) const;
};

struct Occurrence {
  size_t stage = 0;  // a position in StagedProgram::stages
  Excerpt excerpt;
};

// The program at one level of fusion.
struct Level {
  int64_t fusion = 0;
  std::vector<Occurrence> occurrences;  // in the order in which they run

  // Between the options of the whole program and a mapping for each occurrence.
  v1::Options compose(const std::vector<codegen::Point>& mappings) const;
  std::vector<codegen::Point> take_apart(const v1::Options& options) const;
};

struct StagedProgram {
  std::vector<DistinctStage> stages;
  std::vector<Level> levels;  // those that the pins allow, the default first

  // The level that complete options of the whole program are for, or null.
  const Level* level_of(const v1::Options& options) const;
};

// Nothing if the default mapping has fewer stages than `fewest`. Throws InputError for bad pins.
std::optional<StagedProgram> cut_into_stages(const lang::Program& program, const v1::Target& target,
                                             const v1::Options& pins, int fewest);

// The key that a program would have as one stage of another. Empty if it cannot be written so.
std::string key_as_stage(const lang::Program& program);

// The mapping in the options of a stage's own problem.
codegen::Point mapping_of(v1::Options options);

}  // namespace tctune::server
