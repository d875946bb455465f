#pragma once

#include <vector>

#include "codegen/ir/expression.h"
#include "codegen/lang/program.h"

// A program grouped into kernels, before any loop is chosen. Every axis is a variable that starts
// at 0, and an axis of extent 1 is left out.
namespace tctune::codegen {

// One statement.
struct Step {
  int tensor = 0;  // its position in lang::Program::tensors
  // The element that it defines, as a load. Its subscripts are axes, but for a step that follows a
  // reduction through a reshape, where they may be digits of axes.
  ir::Expression element;
  ir::Expressions reduced;
  lang::Reduction reduction = lang::Reduction::kNone;
  ir::Expression value;
  ir::Expressions stores;  // where the result goes; empty if only this stage reads it
};

// Steps over the same left axes. One that reads another reads the element just computed.
struct Section {
  ir::Expressions own;  // the left axes that are not the stage's
  std::vector<Step> steps;
};

// One kernel. Each point of the outer axes, a *row*, is independent of the others.
struct Stage {
  ir::Expressions outer;
  std::vector<Section> sections;

  // Whether every step computes one element per row.
  bool is_elementwise() const { return sections.size() == 1 && sections[0].own.empty(); }
  std::vector<const Step*> steps() const;
  // The step that defines `buffer`, or null.
  const Step* producer_of(const ir::Buffer& buffer) const;
  // The only reduction, if there is just one and it reads nothing that the stage computes.
  const Step* sole_reduction() const;
  // Whether it has reductions, and they can all share one sweep over what other stages computed.
  bool reduces_in_one_sweep() const;
  // Each distinct access to global memory, stores included.
  ir::Expressions accesses() const;
};

bool reads_result_of(const Step& reader, const Step& producer);

// Cuts steps into runs. Neighbouring reductions of one length that do not read each other make a
// run, since one sweep can serve them all. Any other step is a run by itself.
std::vector<std::vector<Step>> sweeps_of(const std::vector<Step>& steps);

int64_t volume_of(const ir::Expressions& axes);

ir::Expression identity_of(lang::Reduction reduction, ScalarType type);
ir::Expression combine(lang::Reduction reduction, const ir::Expression& total,
                       const ir::Expression& term);

// Applies `change` to a step's element, value and stores.
Step map_step(Step step, const ir::Replacement& change);

std::string to_string(const Stage& stage);

}  // namespace tctune::codegen
