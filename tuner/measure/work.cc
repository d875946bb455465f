#include "tuner/measure/work.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "codegen/lang/front_end.h"
#include "tuner/measure/manifest.h"

namespace tctune::measure {
namespace {

constexpr double kWarpSize = 32;
constexpr double kLoopInstructions = 4;

double iterations_of(const lang::Statement& statement) {
  double iterations = 1;
  for (const lang::Axis& axis : statement.axes) iterations *= static_cast<double>(axis.extent());
  return iterations;
}

double instructions_of(const lang::Node& node) {
  switch (node.operation) {
    case lang::Operation::kConstant:
    case lang::Operation::kIndex:
      return 0;
    case lang::Operation::kRead:
      return 2 + 2 * static_cast<double>(node.operands.size());
    case lang::Operation::kDivide:
    case lang::Operation::kRemainder:
      return 10;
    case lang::Operation::kCall:
      return node.type == ScalarType::kFloat64 ? 150 : 50;
    default:
      return 1;
  }
}

// The work of one launch: its results, and whatever they read that is not yet in memory.
class LaunchWork {
 public:
  // `stored` has the tensors that earlier launches left, each with its number of parts.
  LaunchWork(const lang::Program& program, const v1::Launch& launch,
             const std::map<int, int>& stored)
      : program_(program), launch_(launch), stored_(stored) {
    for (const lang::Statement& statement : program.statements) {
      writers_[statement.tensor] = &statement;
    }
  }

  void produce(int tensor) {
    if (!writers_.contains(tensor) || !produced_.insert(tensor).second) return;
    const lang::Statement& statement = *writers_[tensor];
    const auto elements = static_cast<double>(element_count(program_.tensors[tensor].shape));
    const double work = stored_.contains(tensor)
                            ? elements * stored_.at(tensor) * 2 * kLoopInstructions
                            : iterations_of(statement) * (kLoopInstructions + cost_of(statement));
    total_ += work / busy_lanes(elements);
  }

  double total() const { return total_; }

 private:
  // The fewest that a sane mapping keeps busy: one thread for each element of a block.
  double busy_lanes(double elements) const {
    const auto per_block = elements * launch_.grid(2) / product_of(launch_.grid());
    return std::clamp(per_block, 1.0, std::min<double>(kWarpSize, product_of(launch_.block())));
  }

  double cost_of(const lang::Statement& statement) {
    if (!costs_.contains(statement.tensor)) {
      std::set<const lang::Node*> seen;
      const double cost = cost_of(*statement.value, seen);
      costs_[statement.tensor] = cost;
    }
    return costs_[statement.tensor];
  }

  double cost_of(const lang::Node& node, std::set<const lang::Node*>& seen) {
    if (!seen.insert(&node).second) return 0;
    double cost = instructions_of(node);
    for (const lang::Expression& operand : node.operands) cost += cost_of(*operand, seen);
    if (node.operation == lang::Operation::kRead) cost += cost_of_source(node.integer);
    return cost;
  }

  // A pointwise statement may be computed again at each read, and a reduction is computed once.
  double cost_of_source(int tensor) {
    if (!writers_.contains(tensor)) return 0;
    if (stored_.contains(tensor)) return kLoopInstructions * (stored_.at(tensor) - 1);
    if (writers_[tensor]->reduction == lang::Reduction::kNone) return cost_of(*writers_[tensor]);
    produce(tensor);
    return 0;
  }

  const lang::Program& program_;
  const v1::Launch& launch_;
  const std::map<int, int>& stored_;
  std::map<int, const lang::Statement*> writers_;
  std::map<int, double> costs_;  // of one iteration
  std::set<int> produced_;
  double total_ = 0;
};

}  // namespace

std::vector<double> expected_instructions(const lang::Program& program,
                                          const v1::Manifest& manifest,
                                          std::span<const v1::ResultHint> hints) {
  std::vector<double> instructions;
  std::map<int, int> stored;
  for (int i = 0; i < manifest.launches_size(); ++i) {
    LaunchWork work(program, manifest.launches(i), stored);
    for (const v1::ResultHint& hint : hints) {
      if (hint.launch() == i) work.produce(hint.tensor());
    }
    if (work.total() == 0) {
      for (const lang::Statement& statement : program.statements) work.produce(statement.tensor);
    }
    instructions.push_back(work.total());
    for (const v1::ResultHint& hint : hints) {
      if (hint.launch() == i) stored[hint.tensor()] = hint.parts();
    }
  }
  return instructions;
}

std::vector<double> guessed_instructions(const v1::Manifest& manifest) {
  constexpr double kProductInstructions = 16;
  std::vector<double> instructions(manifest.launches_size());
  if (const auto program = program_of(manifest)) {
    instructions = expected_instructions(*program, manifest, {});
  }
  double elements = 0;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    elements = std::max<double>(elements, product_of(tensor.shape()));
  }
  for (int i = 0; i < manifest.launches_size(); ++i) {
    const double lanes = std::min<double>(kWarpSize, product_of(manifest.launches(i).block()));
    instructions[i] =
        std::max(instructions[i], kProductInstructions * std::pow(elements, 1.5) / lanes);
  }
  return instructions;
}

int64_t block_budget(double expected_instructions, const v1::Launch& launch) {
  // The floor, a few seconds' worth, covers tiles that are far larger than the problem. The
  // factor covers idle lanes, 64-bit indices and blocks of unequal work.
  constexpr double kFloor = 0x1p26;
  constexpr double kFactor = 8;
  const double budget = kFloor + kFactor * expected_instructions / product_of(launch.grid());
  return static_cast<int64_t>(std::min(budget, 0x1p60));
}

std::optional<lang::Program> program_of(const v1::Manifest& manifest) {
  if (!manifest.has_problem()) return std::nullopt;
  try {
    return lang::analyze(manifest.problem());
  } catch (const InputError&) {
    return std::nullopt;
  }
}

double count_iterations(const lang::Program& program) {
  double iterations = 0;
  for (const lang::Statement& statement : program.statements) {
    iterations += iterations_of(statement);
  }
  return iterations;
}

}  // namespace tctune::measure
