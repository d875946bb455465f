#include <algorithm>

#include "tuner/emulator/decode/graph.h"

namespace tctune::emulator {
namespace {

struct Uses {
  int all = 0;
  int as_address = 0;
  int in_adds = 0;
  int in_selections = 0;
};

// How many leading sources are addresses.
size_t address_count(Role role) {
  if (role == Role::kAsyncCopy) return 2;
  return role >= Role::kLoadGlobal && role <= Role::kStoreOther ? 1 : 0;
}

std::vector<Uses> count_uses(const Graph& graph) {
  std::vector<Uses> uses(graph.values.size());
  const auto count = [&](Value value) { ++uses[value].all; };
  for (const Node& node : graph.nodes) {
    for_each_read(node, count);
    for (const Operation& operation : node.operations) {
      for_each_read(operation, count);
      const Role role = operation.cost.role;
      for (size_t index = 0; index < operation.sources.size(); ++index) {
        Uses& source = uses[operation.sources[index]];
        source.as_address += index < address_count(role);
        source.in_adds += role == Role::kAdd;
        source.in_selections += role == Role::kSelect;
      }
    }
  }
  return uses;
}

// Compilers widen loads, and hoist them above the condition that makes them meaningful.
void mark_idle_elements(Operation& load, const std::vector<Uses>& uses) {
  for (size_t index = 0; index < load.results.size(); ++index) {
    const Uses& result = uses[load.results[index]];
    if (result.all == 0) load.mode.unused |= 1 << index;
    if (result.all == result.in_selections) load.mode.speculative |= 1 << index;
  }
}

}  // namespace

void analyse_uses(Graph& graph) {
  const std::vector<Uses> uses = count_uses(graph);
  std::vector<bool> is_folded_scale(graph.values.size());
  for (Node& node : graph.nodes) {
    for (Operation& operation : node.operations) {
      if (operation.results.empty()) continue;
      const Role role = operation.cost.role;
      if (operation.may_touch_shared || role == Role::kLoadGlobal || role == Role::kLoadReadOnly) {
        mark_idle_elements(operation, uses);
      }
      const Uses& result = uses[operation.results[0]];
      const auto any_source = [&](auto test) {
        return std::ranges::any_of(operation.sources, test);
      };
      Cost& cost = operation.cost;
      if (cost.role == Role::kScale && result.all == result.in_adds) {
        cost.count = 0;  // LEA and IMAD.WIDE scale and add at once
        is_folded_scale[operation.results[0]] = true;
      } else if (cost.role != Role::kAdd) {
        continue;
      } else if (any_source([&](Value value) { return is_folded_scale[value]; })) {
        cost.count = 1;
      } else if (result.all == result.as_address &&
                 any_source([&](Value value) { return graph.values[value].is_constant; })) {
        cost.count = 0;  // becomes the offset of an access
      }
    }
  }
}

}  // namespace tctune::emulator
