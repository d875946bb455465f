#include "tuner/measure/child/reference_tasks.h"

#include "codegen/lang/front_end.h"
#include "tuner/measure/layout.h"
#include "tuner/measure/separate_stages.h"
#include "tuner/process/memory.h"
#include "tuner/reference/reference.h"

namespace tctune::measure {

void build_reference(const v1::Problem& problem, std::span<const v1::ResultHint> separated,
                     int memory) {
  // Fixed, so that a verdict can be repeated.
  constexpr uint64_t kSeed = 1;
  const lang::Program program = separate_stages(lang::analyze(problem), separated);
  const reference::InputGenerator inputs(program);
  const ReferenceLayout layout(program);
  const process::Mapping mapping(memory, process::Access::kWrite);
  reference::Reference reference(program);
  for (reference::Pass pass : reference::kPasses) {
    std::vector<reference::TensorMemory> tensors;
    for (int i = 0; i < std::ssize(program.tensors); ++i) {
      tensors.push_back({layout.values(pass, i).within(mapping.bytes()),
                         layout.tolerances(pass, i).within(mapping.bytes())});
      if (program.tensors[i].role != lang::Role::kInput) continue;
      inputs.fill(i, pass, kSeed, tensors.back().values);
    }
    reference.expect(tensors);
  }
}

void compute_outputs(const lang::Program& program, int memory) {
  const Layout layout = Layout::of_arguments(program);
  const process::Mapping mapping(memory, process::Access::kWrite);
  std::vector<std::span<std::byte>> tensors;
  for (size_t i = 0; i < program.tensors.size(); ++i) {
    if (program.tensors[i].role == lang::Role::kTemporary) continue;
    tensors.push_back(layout[i].within(mapping.bytes()));
  }
  reference::evaluate(program, tensors);
}

}  // namespace tctune::measure
