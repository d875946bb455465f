#include <algorithm>
#include <set>
#include <unordered_map>

#include "codegen/lang/builder.h"
#include "codegen/lang/front_end.h"
#include "codegen/lang/intervals.h"
#include "codegen/lang/memory.h"
#include "codegen/lang/scalars.h"

namespace tctune::lang {
namespace {

int64_t saturate(Number value) {
  return static_cast<int64_t>(std::min(value, range_of(ScalarType::kInt64).high));
}

Number bytes_of(const Tensor& tensor) {
  return static_cast<Number>(element_count(tensor.shape)) * byte_size(tensor.type);
}

Number volume_of(const Box& box, IndexSet indices = ~IndexSet{0}) {
  Number volume = 1;
  for (size_t index = 0; index < box.size(); ++index) {
    if (contains(indices, index)) volume *= box[index].count();
  }
  return volume;
}

Box box_of(const Statement& statement) {
  Box box;
  for (const Axis& axis : statement.axes) {
    box.push_back({static_cast<Number>(axis.begin), static_cast<Number>(axis.end - 1)});
  }
  return box;
}

int flops_of(const Node& node) {
  if (node.operation == Operation::kCall) return node.function == "fma" ? 2 : 1;
  return node.operation >= Operation::kNegate && node.operation <= Operation::kMaximum ? 1 : 0;
}

// Counts the arithmetic that depends on tensor values in one step of a statement.
class FlopCounter {
 public:
  int64_t count(const Node& value) {
    visit(value);
    return flops_;
  }

 private:
  // Returns whether the node depends on a tensor.
  bool visit(const Node& node) {
    if (node.operation == Operation::kRead) return true;
    if (const auto known = seen_.find(&node); known != seen_.end()) return known->second;
    bool reads = false;
    if (is_comparison(node.operation)) {
      reads = reads_any(node);
    } else {
      for (const Expression& operand : node.operands) reads = visit(*operand) || reads;
    }
    if (reads) flops_ += flops_of(node);
    return seen_[&node] = reads;
  }

  static bool reads_any(const Node& node) {
    return node.operation == Operation::kRead ||
           std::ranges::any_of(node.operands,
                               [](const Expression& operand) { return reads_any(*operand); });
  }

  std::unordered_map<const Node*, bool> seen_;
  int64_t flops_ = 0;
};

// How much of each tensor is read, and by which statement last.
class Footprints {
 public:
  explicit Footprints(const Program& program)
      : program_(program), tensors_(program.tensors.size()) {
    for (const Statement& statement : program.statements)
      visit(*statement.value, statement, box_of(statement));
  }

  // Reads may overlap, so their sum is capped by the box around them all.
  Number bytes_read(size_t tensor) const {
    const Footprint& footprint = tensors_[tensor];
    return std::min(footprint.elements, volume_of(footprint.around)) *
           byte_size(program_.tensors[tensor].type);
  }

  const Statement* last_reader(size_t tensor) const { return tensors_[tensor].last_reader; }

 private:
  struct Footprint {
    std::set<std::vector<Number>> patterns;  // tells a repeated read from a new one
    Number elements = 0;
    Box around;
    const Statement* last_reader = nullptr;
  };

  // Returns the indices below the node.
  IndexSet visit(const Node& node, const Statement& statement, const Box& box) {
    if (node.operation == Operation::kIndex) return IndexSet{1} << node.integer;
    std::vector<IndexSet> below;
    IndexSet indices = 0;
    for (const Expression& operand : node.operands) {
      indices |= below.emplace_back(visit(*operand, statement, box));
    }
    if (node.operation == Operation::kRead) {
      add_read(node, below, indices, box);
      tensors_[node.integer].last_reader = &statement;
    }
    return indices;
  }

  void add_read(const Node& read, const std::vector<IndexSet>& subscript_indices, IndexSet indices,
                const Box& box) {
    Footprint& footprint = tensors_[read.integer];
    std::vector<Number> pattern;
    Number elements = 1;
    for (size_t dimension = 0; dimension < read.operands.size(); ++dimension) {
      const auto last = static_cast<Number>(program_.tensors[read.integer].shape[dimension] - 1);
      Interval reach = interval_of(*read.operands[dimension], box);
      reach = {std::clamp(reach.low, 0.0L, last), std::clamp(reach.high, 0.0L, last)};
      if (footprint.around.size() == dimension) footprint.around.push_back(reach);
      footprint.around[dimension] = hull(footprint.around[dimension], reach);
      elements *= std::min(reach.count(), volume_of(box, subscript_indices[dimension]));
      pattern.insert(pattern.end(), {reach.low, reach.high});
    }
    elements = std::min(elements, volume_of(box, indices));
    pattern.push_back(elements);
    if (footprint.patterns.insert(pattern).second) footprint.elements += elements;
  }

  const Program& program_;
  std::vector<Footprint> tensors_;
};

Number peak_temporary_bytes(const Program& program, const Footprints& footprints) {
  std::unordered_map<const Statement*, Number> freed_after;
  Number alive = 0;
  Number peak = 0;
  for (const Statement& statement : program.statements) {
    const Tensor& tensor = program.tensors[statement.tensor];
    if (tensor.role == Role::kTemporary) {
      alive += bytes_of(tensor);
      freed_after[footprints.last_reader(statement.tensor)] += bytes_of(tensor);
    }
    peak = std::max(peak, alive);
    alive -= freed_after[&statement];
  }
  return peak;
}

}  // namespace

Costs costs_of(const Program& program) {
  Number flops = 0;
  for (const Statement& statement : program.statements) {
    const int combining = statement.reduction == Reduction::kNone ? 0 : 1;
    flops += volume_of(box_of(statement)) * (FlopCounter().count(*statement.value) + combining);
  }
  const Footprints footprints(program);
  Number moved = 0;
  Number peak = peak_temporary_bytes(program, footprints);
  for (size_t position = 0; position < program.tensors.size(); ++position) {
    const Tensor& tensor = program.tensors[position];
    if (tensor.role == Role::kTemporary) continue;
    moved += tensor.role == Role::kInput ? footprints.bytes_read(position) : bytes_of(tensor);
    peak += bytes_of(tensor);
  }
  return {saturate(flops), saturate(moved), saturate(peak)};
}

Memory memory_of(const Program& program) {
  Number inputs = 0;
  Number total = 0;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role == Role::kInput) inputs += bytes_of(tensor);
    total += bytes_of(tensor);
  }
  return {saturate(inputs), saturate(total)};
}

}  // namespace tctune::lang
