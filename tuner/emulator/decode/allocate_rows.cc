#include <algorithm>
#include <queue>

#include "tuner/emulator/decode/graph.h"
#include "tuner/emulator/fault.h"

namespace tctune::emulator {
namespace {

// Positions count operations and exits in the order of the nodes.
struct Lifetime {
  uint32_t first = kNoValue;
  uint32_t last = 0;
  std::vector<uint32_t> set_in;   // nodes that surely overwrite the value
  std::vector<uint32_t> live_in;  // nodes that read it before they do

  void include(uint32_t position) {
    first = std::min(first, position);
    last = std::max(last, position);
  }
};

// Fills `starts` with the first position of each node, and one past the last.
std::vector<Lifetime> find_mentions(const Graph& graph, std::vector<uint32_t>& starts) {
  std::vector<Lifetime> lives(graph.values.size());
  uint32_t position = 0;
  for (uint32_t node = 0; node < graph.nodes.size(); ++node) {
    starts.push_back(position);
    const auto has = [node](const auto& list) { return !list.empty() && list.back() == node; };
    const auto read = [&](Value value) {
      Lifetime& life = lives[value];
      life.include(position);
      if (!has(life.set_in) && !has(life.live_in)) life.live_in.push_back(node);
    };
    for (const Operation& operation : graph.nodes[node].operations) {
      for_each_read(operation, read);
      for (const Value result : operation.results) {
        Lifetime& life = lives[result];
        life.include(position);
        if (operation.guard == Guard::kNone && !has(life.set_in)) life.set_in.push_back(node);
      }
      ++position;
    }
    for_each_read(graph.nodes[node], read);
    ++position;
  }
  starts.push_back(position);
  return lives;
}

// Stretches each lifetime over every path from a write to a read.
std::vector<Lifetime> find_lifetimes(const Graph& graph) {
  std::vector<uint32_t> starts;
  std::vector<Lifetime> lives = find_mentions(graph, starts);
  std::vector<std::vector<uint32_t>> predecessors(graph.nodes.size());
  for (uint32_t node = 0; node < graph.nodes.size(); ++node) {
    for (const uint32_t next : graph.nodes[node].successors) predecessors[next].push_back(node);
  }
  std::vector<Value> visited_for(graph.nodes.size(), kNoValue);
  for (Value value = 0; value < lives.size(); ++value) {
    if (graph.values[value].is_constant) continue;
    Lifetime& life = lives[value];
    for (const uint32_t node : life.set_in) visited_for[node] = value;
    while (!life.live_in.empty()) {
      const uint32_t node = life.live_in.back();
      life.live_in.pop_back();
      life.include(starts[node]);
      for (const uint32_t previous : predecessors[node]) {
        life.include(starts[previous + 1] - 1);
        if (visited_for[previous] != value) life.live_in.push_back(previous);
        visited_for[previous] = value;
      }
    }
  }
  return lives;
}

void check_room(size_t rows) {
  if (rows < kConstantSlot) return;
  throw Fault(FaultKind::kUnknownInstruction,
              "the emulator does not support kernels with over 32767 live registers or constants");
}

Slot add_constant(const ValueInfo& constant, std::vector<Row>& rows) {
  const Slot slot = kConstantSlot | rows.size();
  const bool wide = constant.storage == Storage::kWide;
  Row row;
  for (int word = 0; word < kLanes; ++word) {
    row.words[word] = constant.bits >> (wide && word % 2 == 1 ? 32 : 0);
  }
  rows.insert(rows.end(), wide ? 2 : 1, row);
  check_room(rows.size());
  return slot;
}

}  // namespace

Allocation allocate_rows(const Graph& graph) {
  const std::vector<Lifetime> lives = find_lifetimes(graph);
  Allocation allocation{.slots = std::vector<Slot>(graph.values.size())};
  std::vector<std::pair<uint32_t, Value>> births;
  for (Value value = 0; value < lives.size(); ++value) {
    if (lives[value].first == kNoValue) continue;
    if (graph.values[value].is_constant) {
      allocation.slots[value] = add_constant(graph.values[value], allocation.constants);
    } else {
      births.emplace_back(lives[value].first, value);
    }
  }
  std::sort(births.begin(), births.end());

  // Lanes of one warp can be at different places, so a row is reused only with the same layout.
  std::array<std::vector<Slot>, 3> spare;
  const auto spare_for = [&](Value value) -> auto& {
    return spare[static_cast<int>(graph.values[value].storage)];
  };
  std::priority_queue<std::pair<uint32_t, Value>, decltype(births), std::greater<>> deaths;
  for (const auto& [position, value] : births) {
    for (; !deaths.empty() && deaths.top().first < position; deaths.pop()) {
      spare_for(deaths.top().second).push_back(allocation.slots[deaths.top().second]);
    }
    if (std::vector<Slot>& rows = spare_for(value); !rows.empty()) {
      allocation.slots[value] = rows.back();
      rows.pop_back();
    } else {
      allocation.slots[value] = allocation.register_rows;
      allocation.register_rows += graph.values[value].storage == Storage::kWide ? 2 : 1;
      check_room(allocation.register_rows);
    }
    deaths.emplace(lives[value].last, value);
  }
  return allocation;
}

}  // namespace tctune::emulator
