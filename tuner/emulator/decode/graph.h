#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "tuner/emulator/program.h"

// A kernel between parsing and running: calls inlined, names resolved, registers still virtual.
namespace tctune::emulator {

using Value = uint32_t;  // an index into Graph::values
inline constexpr Value kNoValue = std::numeric_limits<Value>::max();

enum class Storage : uint8_t { kPredicate, kNarrow, kWide };

constexpr Storage storage_of(Type type) {
  if (type == Type::kPred) return Storage::kPredicate;
  return bytes_of(type) == 8 ? Storage::kWide : Storage::kNarrow;
}

struct ValueInfo {
  Storage storage = Storage::kNarrow;
  bool is_constant = false;
  uint64_t bits = 0;
};

struct Operation {
  Handler handler = nullptr;
  std::vector<Value> results;
  std::vector<Value> sources;
  Cost cost;
  Mode mode;
  int64_t offset = 0;
  Guard guard = Guard::kNone;
  Value predicate = kNoValue;
  int line = 0;
  bool may_touch_shared = false;  // with mode.count elements of mode.type
};

// A basic block; see BasicBlock.
struct Node {
  std::vector<Operation> operations;
  int ptx_instructions = 0;
  Meeting meeting = Meeting::kNone;
  Value members = kNoValue;  // also a source of the first operation
  Exit exit = Exit::kReturn;
  bool aligned = false;
  Value condition = kNoValue;
  Value threads = kNoValue;
  int line = 0;
  std::vector<uint32_t> successors;
};

struct Graph {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;  // the entry first
  uint32_t frame_bytes = 0;
  std::vector<SharedArray> shared_arrays;
};

// Calls visit(value) for each value that an operation, or the exit of a node, reads.
template <typename Visit>
void for_each_read(const Operation& operation, Visit visit) {
  for (const Value source : operation.sources) visit(source);
  if (operation.guard != Guard::kNone) visit(operation.predicate);
}

template <typename Visit>
void for_each_read(const Node& node, Visit visit) {
  if (node.condition != kNoValue) visit(node.condition);
  if (node.threads != kNoValue) visit(node.threads);
}

// The passes, in the order in which they run.

// Drops unreachable nodes, and sorts the rest so that every edge but a loop's back edge leads
// forward and a loop's body comes before its exits.
void order_nodes(Graph& graph);

// Marks what loads fetch in vain, and makes free what ptxas folds into other instructions.
void analyse_uses(Graph& graph);

struct Allocation {
  std::vector<Slot> slots;  // for each value
  uint32_t register_rows = 0;
  std::vector<Row> constants;
};
// Lets values that are never live together share a row, so that a warp's registers stay in cache.
Allocation allocate_rows(const Graph& graph);

Kernel assemble(const Graph& graph, Allocation allocation);

}  // namespace tctune::emulator
