#include "tuner/measure/separate_stages.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "tuner/measure/manifest.h"
#include "tuner/reference/structure.h"

namespace tctune::measure {
namespace {

// Each sum widens the tolerances several times over. Attention has four reductions in a row.
constexpr int kLongestShallowChain = 4;

constexpr std::string_view kStagePrefix = "stage";

struct Stage {
  int last_launch = 0;
  std::set<int> stored;  // positions in the deep program
  // From positions in the deep program to those in the wide one.
  std::map<int, int> computed;
  std::map<int, int> stand_ins;  // the inputs that later stages read in place of `stored`
};

std::vector<Stage> stages_of(std::span<const v1::ResultHint> results) {
  std::vector<Stage> stages;
  for (const v1::ResultHint& result : results) {
    if (result.parts() > 1) continue;
    if (stages.empty() || stages.back().last_launch != result.launch()) {
      stages.push_back({result.launch()});
    }
    stages.back().stored.insert(result.tensor());
  }
  return stages;
}

class Separation {
 public:
  Separation(const lang::Program& deep, std::span<const v1::ResultHint> results)
      : deep_(deep), stages_(stages_of(results)), writers_(deep.tensors.size()) {
    for (const lang::Statement& statement : deep.statements) {
      writers_[statement.tensor] = &statement;
    }
    wide_ = {.name = deep.name, .numerics = deep.numerics, .key = deep.key};
    add_arguments();
    for (Stage& stage : stages_) {
      wide_.key += fmt::format("/{}", fmt::join(stage.stored, ","));
      add_statements(stage);
      for (const auto& [tensor, stand_in] : stage.stand_ins) inputs_[tensor] = stand_in;
    }
  }

  const std::vector<Stage>& stages() const { return stages_; }
  const lang::Program& program() const { return wide_; }

 private:
  int add_tensor(int original, lang::Role role, std::string canonical_name) {
    lang::Tensor& tensor = wide_.tensors.emplace_back(deep_.tensors[original]);
    tensor.role = role;
    tensor.canonical_name = std::move(canonical_name);
    return static_cast<int>(wide_.tensors.size()) - 1;
  }

  std::string name_in(const Stage& stage, int tensor) const {
    return fmt::format("{}{}_{}", kStagePrefix, &stage - stages_.data(),
                       deep_.tensors[tensor].canonical_name);
  }

  void add_arguments() {
    for (int tensor = 0; deep_.tensors[tensor].role == lang::Role::kInput; ++tensor) {
      inputs_[tensor] =
          add_tensor(tensor, lang::Role::kInput, deep_.tensors[tensor].canonical_name);
    }
    for (Stage& stage : stages_) {
      for (const int tensor : stage.stored) {
        stage.stand_ins[tensor] =
            add_tensor(tensor, lang::Role::kInput, "for_" + name_in(stage, tensor));
      }
    }
    for (Stage& stage : stages_) {
      for (const int tensor : stage.stored) {
        stage.computed[tensor] = add_tensor(tensor, lang::Role::kOutput, name_in(stage, tensor));
      }
    }
  }

  // A stage computes what it stores, and whatever that needs which no earlier stage has stored.
  void add_statements(Stage& stage) {
    std::vector<int> pending(stage.stored.begin(), stage.stored.end());
    std::set<const lang::Statement*> needed;  // in the program's order
    while (!pending.empty()) {
      const lang::Statement* statement = writers_[pending.back()];
      pending.pop_back();
      needed.insert(statement);
      reference::for_each_node(*statement->value, [&](const lang::Node& node) {
        if (node.operation != lang::Operation::kRead) return;
        const auto tensor = static_cast<int>(node.integer);
        if (inputs_.contains(tensor) || stage.computed.contains(tensor)) return;
        stage.computed[tensor] = add_tensor(tensor, lang::Role::kTemporary, name_in(stage, tensor));
        pending.push_back(tensor);
      });
    }
    for (const lang::Statement* original : needed) {
      lang::Statement& statement = wide_.statements.emplace_back(*original);
      statement.tensor = stage.computed.at(original->tensor);
      statement.value = with_reads_in(stage, *original->value);
    }
  }

  lang::Expression with_reads_in(const Stage& stage, const lang::Node& root) const {
    std::unordered_map<const lang::Node*, lang::Expression> copies;
    reference::for_each_node(root, [&](const lang::Node& node) {
      lang::Node copy = node;
      for (lang::Expression& operand : copy.operands) operand = copies.at(operand.get());
      if (node.operation == lang::Operation::kRead) {
        const auto tensor = static_cast<int>(node.integer);
        copy.integer = (stage.computed.contains(tensor) ? stage.computed : inputs_).at(tensor);
      }
      copies[&node] = std::make_shared<const lang::Node>(std::move(copy));
    });
    return copies.at(&root);
  }

  const lang::Program& deep_;
  std::vector<Stage> stages_;
  std::vector<const lang::Statement*> writers_;
  std::map<int, int> inputs_;  // from the deep program to the wide one, for the next stage
  lang::Program wide_;
};

void add_arguments(const lang::Program& program, v1::Manifest& manifest) {
  for (const lang::Tensor& tensor : program.tensors) {
    if (tensor.role == lang::Role::kTemporary) continue;
    v1::PlanTensor& entry = *manifest.add_tensors();
    entry.set_name(tensor.canonical_name);
    entry.set_role(tensor.role == lang::Role::kInput ? "input" : "output");
    entry.set_dtype(std::string(dtype_name(tensor.type)));
    entry.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  }
}

// Gives each launch of a plan the tensors of the wide program.
class Rewiring {
 public:
  Rewiring(const Separation& separation, const v1::Manifest& original)
      : original_(original), plan_{separation.program(), original} {
    plan_.manifest.clear_tensors();
    add_arguments(plan_.program, plan_.manifest);
    for (const v1::PlanTensor& tensor : original.tensors()) {
      if (is_input(tensor)) contents_[tensor.name()] = tensor.name();
    }
  }

  // These two return whether they could.
  bool write(const Stage& stage, v1::ResultHint result) {
    if (!stage.computed.contains(result.tensor())) return false;
    const std::string buffer = result.buffer();
    const int deep = result.tensor();
    result.set_tensor(stage.computed.at(deep));
    result.set_buffer(name_of(result.tensor()));
    if (result.parts() > 1) {
      result.mutable_buffer()->append("_parts");
      v1::PlanTensor& parts = *plan_.manifest.add_tensors();
      parts = original_.tensors(find_tensor(original_, buffer));
      parts.set_name(result.buffer());
      parts.set_role("scratch");
    } else {
      afterwards_[buffer] = name_of(stage.stand_ins.at(deep));
    }
    contents_[buffer] = result.buffer();
    plan_.results.push_back(std::move(result));
    return true;
  }

  bool launch(int position) {
    for (v1::Argument& argument : *plan_.manifest.mutable_launches(position)->mutable_args()) {
      if (!argument.has_tensor()) continue;
      if (!contents_.contains(argument.tensor())) return false;
      argument.set_tensor(contents_.at(argument.tensor()));
    }
    for (const auto& [buffer, stand_in] : afterwards_) contents_[buffer] = stand_in;
    afterwards_.clear();
    return true;
  }

  SeparatePlan take() {
    fill_defaults(plan_.manifest);
    return std::move(plan_);
  }

 private:
  const std::string& name_of(int tensor) const {
    return plan_.program.tensors[tensor].canonical_name;
  }

  const v1::Manifest& original_;
  SeparatePlan plan_;
  // What stands for each of the original's buffers, in the coming launch and after it.
  std::map<std::string, std::string> contents_;
  std::map<std::string, std::string> afterwards_;
};

}  // namespace

bool is_deep(const lang::Program& program) {
  std::vector<int> chains(program.tensors.size());
  for (const lang::Statement& statement : program.statements) {
    int& chain = chains[statement.tensor];
    reference::for_each_node(*statement.value, [&](const lang::Node& node) {
      if (node.operation == lang::Operation::kRead) chain = std::max(chain, chains[node.integer]);
    });
    if (statement.reduction != lang::Reduction::kNone) ++chain;
  }
  return std::ranges::max(chains) > kLongestShallowChain;
}

lang::Program separate_stages(const lang::Program& program,
                              std::span<const v1::ResultHint> results) {
  return results.empty() ? program : Separation(program, results).program();
}

std::string describe_stage_result(const lang::Tensor& output) {
  const std::string_view name = std::string_view(output.canonical_name).substr(kStagePrefix.size());
  const size_t gap = name.find('_');
  return fmt::format("{} in stages[{}]", name.substr(gap + 1), name.substr(0, gap));
}

std::optional<SeparatePlan> separate_plan(const lang::Program& program,
                                          const v1::Manifest& manifest,
                                          std::span<const v1::ResultHint> results) {
  const auto fits = [&](const v1::ResultHint& result) {
    return result.tensor() >= 0 && result.tensor() < std::ssize(program.tensors) &&
           program.tensors[result.tensor()].role != lang::Role::kInput &&
           find_tensor(manifest, result.buffer()) >= 0;
  };
  if (!std::ranges::all_of(results, fits)) return std::nullopt;
  const Separation separation(program, results);
  const std::vector<Stage>& stages = separation.stages();
  if (stages.size() < 2 || stages.back().last_launch != manifest.launches_size() - 1) {
    return std::nullopt;
  }
  Rewiring rewiring(separation, manifest);
  auto result = results.begin();
  auto stage = stages.begin();
  for (int launch = 0; launch < manifest.launches_size(); ++launch) {
    if (launch > stage->last_launch) ++stage;
    for (; result != results.end() && result->launch() == launch; ++result) {
      if (!rewiring.write(*stage, *result)) return std::nullopt;
    }
    if (!rewiring.launch(launch)) return std::nullopt;
  }
  return rewiring.take();
}

}  // namespace tctune::measure
