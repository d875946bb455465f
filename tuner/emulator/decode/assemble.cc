#include <algorithm>

#include "tuner/emulator/decode/graph.h"

namespace tctune::emulator {
namespace {

Instruction encode(const Operation& operation, const std::vector<Slot>& slots) {
  Instruction instruction{.handler = operation.handler,
                          .offset = operation.offset,
                          .mode = operation.mode,
                          .guard = operation.guard,
                          .line = operation.line};
  size_t next = 0;
  for (const Value result : operation.results) instruction.slots.at(next++) = slots[result];
  for (const Value source : operation.sources) instruction.slots.at(next++) = slots[source];
  if (operation.guard != Guard::kNone) instruction.predicate = slots[operation.predicate];
  return instruction;
}

// The smallest piece of shared memory that the checks must tell apart for this access.
uint32_t granule_of(const Mode& mode) {
  return bytes_of(mode.type) * (mode.speculative != 0 ? 1 : mode.count);
}

}  // namespace

Kernel assemble(const Graph& graph, Allocation allocation) {
  Kernel kernel{.constants = std::move(allocation.constants),
                .register_rows = allocation.register_rows,
                .frame_bytes = graph.frame_bytes,
                .shared_arrays = graph.shared_arrays};
  const auto slot = [&](Value value) -> Slot {
    return value == kNoValue ? 0 : allocation.slots[value];
  };
  for (const Node& node : graph.nodes) {
    BasicBlock block{.begin = static_cast<uint32_t>(kernel.instructions.size()),
                     .ptx_instructions = node.ptx_instructions,
                     .meeting = node.meeting,
                     .members = slot(node.members),
                     .exit = node.exit,
                     .aligned = node.aligned,
                     .condition = slot(node.condition),
                     .threads = slot(node.threads),
                     .line = node.line,
                     .successors = node.successors,
                     .machine_instructions = node.exit == Exit::kJump ? 0.F : 1.F};
    for (const Operation& operation : node.operations) {
      kernel.instructions.push_back(encode(operation, allocation.slots));
      kernel.dataflow.push_back({operation.cost, static_cast<uint8_t>(operation.results.size()),
                                 static_cast<uint8_t>(operation.sources.size())});
      block.machine_instructions += operation.cost.count + operation.cost.special;
      if (operation.may_touch_shared) {
        kernel.shared_granule = std::min(kernel.shared_granule, granule_of(operation.mode));
      }
    }
    block.end = kernel.instructions.size();
    kernel.blocks.push_back(std::move(block));
  }
  return kernel;
}

}  // namespace tctune::emulator
