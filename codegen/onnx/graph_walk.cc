#include "codegen/onnx/graph_walk.h"

#include <algorithm>

#include "codegen/onnx/names.h"
#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {
namespace {

// Functions may call themselves, or each other in ways that multiply.
constexpr int kDeepestNesting = 64;
constexpr int64_t kMostVisits = 1'000'000;
// A view that has grown past this many terms gets a statement.
constexpr int64_t kLargestView = 128;

std::string operator_name(const OperatorId& id) {
  return printable(id.domain.empty() ? id.type : id.domain + "." + id.type);
}

std::string first_output(const Node& node) {
  const auto found = std::ranges::find_if_not(node.outputs, &std::string::empty);
  return found == node.outputs.end() ? "" : *found;
}

std::string place_of(const Node& node, const std::string& prefix) {
  return node.name.empty() ? "the node that gives " + quoted(prefix + first_output(node))
                           : "node " + quoted(prefix + node.name);
}

bool are_known(const Node& node, const Values& inputs) {
  for (size_t position = 0; position < inputs.size(); ++position) {
    if (!inputs[position] && !node.inputs[position].empty()) return false;
  }
  return true;
}

}  // namespace

struct GraphWalk::Scope {
  const Scope* outer = nullptr;  // whose values a branch can read
  std::optional<int64_t> opset;
  std::string prefix;                     // tells apart the names in different calls of a function
  const Attributes* arguments = nullptr;  // of the function that this is in
  int depth = 0;
  bool is_surveyed = false;  // only looked at for problems, with no value known
  std::map<std::string, Value> values;
  std::map<std::string, std::string> obstacles;  // of initializers, which count once they are read
  std::set<std::string> absent;                  // inputs that a function's caller left out

  Scope nested(bool only_surveyed) const {
    return {.outer = this,
            .opset = opset,
            .prefix = prefix,
            .arguments = arguments,
            .depth = depth + 1,
            .is_surveyed = is_surveyed || only_surveyed};
  }

  bool lacks(const std::string& name) const {
    if (values.contains(name)) return false;
    return absent.contains(name) || (outer != nullptr && outer->lacks(name));
  }

  // A node of a function as this call of it sees it.
  Node resolved(Node node) const {
    for (std::string& input : node.inputs) {
      if (lacks(input)) input.clear();
    }
    while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
    if (arguments == nullptr) return node;
    for (auto entry = node.attributes.begin(); entry != node.attributes.end();) {
      const std::string reference = entry->second.reference;
      if (!reference.empty() && !arguments->contains(reference)) {
        entry = node.attributes.erase(entry);
        continue;
      }
      if (!reference.empty()) entry->second = arguments->at(reference);
      ++entry;
    }
    return node;
  }
};

Values GraphWalk::run(const std::map<std::string, Value>& inputs) {
  Scope scope{.opset = model_.opset, .values = inputs};
  return walk(model_.graph, scope);
}

Values GraphWalk::walk(const Graph& graph, Scope& scope) {
  require(scope.depth <= kDeepestNesting,
          "its functions call themselves, or are nested more than {} deep", kDeepestNesting);
  if (scope.opset && (*scope.opset < 1 || *scope.opset > kNewestOpset)) {
    problems_.add(fmt::format("opset {}", *scope.opset),
                  fmt::format("only opsets 1 to {} are supported", kNewestOpset));
  }
  std::set<std::string> initialized;
  for (const auto& [name, stored] : graph.initializers) {
    if (!initialized.insert(name).second) {
      problems_.add("the initializer " + quoted(name), "it is defined twice");
    }
    if (scope.values.contains(name)) continue;
    scope.values[name] = stored.array ? Value(draft_.initializer(name, *stored.array)) : Value();
    if (!stored.array) scope.obstacles[name] = stored.obstacle;
  }
  for (const Node& node : graph.nodes) visit(node, scope);
  Values outputs;
  outputs.reserve(graph.outputs.size());
  for (const Declaration& output : graph.outputs) {
    outputs.push_back(look_up(output.name, scope, "the graph's outputs"));
  }
  return outputs;
}

void GraphWalk::visit(const Node& written, Scope& scope) {
  ++visits_;
  require(visits_ <= kMostVisits, "with its functions inlined, it has more than {} nodes",
          kMostVisits);
  const Node node = scope.resolved(written);
  Values inputs(node.inputs.size());
  for (size_t position = 0; position < inputs.size(); ++position) {
    if (node.inputs[position].empty()) continue;
    inputs[position] = look_up(node.inputs[position], scope, place_of(node, scope.prefix));
  }
  const std::string name = node.name.empty() ? "" : " " + printable(scope.prefix + node.name);
  draft_.begin_node(operator_name(node.id) + name, scope.prefix + first_output(node));
  const Values outputs = lower(node, inputs, scope);
  for (size_t position = 0; position < node.outputs.size(); ++position) {
    const std::string& output = node.outputs[position];
    if (output.empty()) continue;
    if (!outputs.empty() && position >= outputs.size()) {
      report(node, scope, fmt::format("it has no output number {}", position + 1));
    }
    Value value = position < outputs.size() ? outputs[position] : Value();
    if (value && value->element()->size > kLargestView) value = draft_.stored(*value, "");
    if (value) draft_.name_result(*value, scope.prefix + output, scope.depth == 0 ? output : "");
    if (!scope.values.emplace(output, value).second) {
      report(node, scope, fmt::format("the value {} is defined twice", quoted(output)));
    }
  }
}

Value GraphWalk::look_up(const std::string& name, const Scope& scope, const std::string& reader) {
  for (const Scope* level = &scope; level != nullptr; level = level->outer) {
    const auto found = level->values.find(name);
    if (found == level->values.end()) continue;
    if (level->obstacles.contains(name)) {
      problems_.add("the initializer " + quoted(name), level->obstacles.at(name));
    }
    return found->second;
  }
  problems_.add("the value " + quoted(name), "it is read before anything defines it", reader);
  return std::nullopt;
}

// Returns no values if they cannot be known.
Values GraphWalk::lower(const Node& node, const Values& inputs, const Scope& scope) {
  const auto custom = custom_operators_.find(node.id.type);
  const bool is_custom = custom != custom_operators_.end();
  const auto function = model_.functions.find(node.id);
  if (!is_custom && function != model_.functions.end()) {
    return inline_function(function->second, node, inputs, scope);
  }
  const Operator* standard = find_operator(node.id);
  std::vector<std::string> objections;
  if (is_custom) {
    used_operators_.insert(node.id.type);
    objections = custom->second.objections_to(node);
  } else if (standard == nullptr) {
    objections = {"the operator is not supported"};
    problems_.advise("--operators FILE.tc supplies an operator as a TC definition of its name.");
  } else {
    objections = objections_to(node, *standard);
    if (!scope.opset) problems_.add("the model", "it does not say which opset of ONNX it uses");
  }
  for (const std::string& objection : objections) report(node, scope, objection);
  if (!objections.empty() || scope.is_surveyed || !are_known(node, inputs)) {
    survey_subgraphs(node, scope);
    return {};
  }
  if (!is_custom && standard->lower == nullptr) return inline_branch(node, inputs, scope);
  return lower_call(node, inputs, scope, is_custom ? &custom->second : nullptr);
}

Values GraphWalk::lower_call(const Node& node, const Values& inputs, const Scope& scope,
                             const CustomOperator* custom) {
  const Call call(node, scope.opset.value_or(kNewestOpset), inputs, draft_);
  try {
    const Tensors outputs =
        custom != nullptr ? custom->lower(call) : find_operator(node.id)->lower(call);
    require(!outputs.empty(), "it has no output");
    return {outputs.begin(), outputs.end()};
  } catch (const InputError& error) {
    report(node, scope, error.what());
    return {};
  }
}

Values GraphWalk::inline_function(const Function& function, const Node& node, const Values& inputs,
                                  const Scope& caller) {
  Attributes arguments = node.attributes;
  for (const auto& entry : arguments) {
    if (std::ranges::count(function.attributes, entry.first) > 0) continue;
    report(node, caller, fmt::format("the function has no attribute {}", printable(entry.first)));
  }
  arguments.insert(function.defaults.begin(), function.defaults.end());
  const std::vector<Declaration>& formals = function.body.inputs;
  if (inputs.size() > formals.size() || node.outputs.size() > function.body.outputs.size()) {
    report(node, caller, "it has more inputs or outputs than the function");
    return {};
  }
  Scope scope{.opset = function.opset ? function.opset : model_.opset,
              .prefix = caller.prefix + (node.name.empty() ? first_output(node) : node.name) + "/",
              .arguments = &arguments,
              .depth = caller.depth + 1,
              .is_surveyed = caller.is_surveyed};
  for (size_t position = 0; position < formals.size(); ++position) {
    if (position < inputs.size() && !node.inputs[position].empty()) {
      scope.values[formals[position].name] = inputs[position];
    } else {
      scope.absent.insert(formals[position].name);
    }
  }
  return walk(function.body, scope);
}

Values GraphWalk::inline_branch(const Node& node, const Values& inputs, const Scope& scope) {
  const Call call(node, scope.opset.value_or(kNewestOpset), inputs, draft_);
  const Attribute* branch = nullptr;
  try {
    call.scalar(0);
    const bool holds = call.constant(0, Types::kBool).at(0).integer != 0;
    branch = call.attribute(holds ? "then_branch" : "else_branch");
    require(branch != nullptr && !branch->graph->outputs.empty(), "it lacks a branch");
  } catch (const InputError& error) {
    report(node, scope, error.what());
    survey_subgraphs(node, scope);
    return {};
  }
  Scope inner = scope.nested(false);
  return walk(*branch->graph, inner);
}

void GraphWalk::survey_subgraphs(const Node& node, const Scope& scope) {
  for (const auto& entry : node.attributes) {
    const std::shared_ptr<const Graph>& graph = entry.second.graph;
    if (graph == nullptr) continue;
    Scope inner = scope.nested(true);
    for (const Declaration& input : graph->inputs) inner.values[input.name] = std::nullopt;
    walk(*graph, inner);
  }
}

void GraphWalk::report(const Node& node, const Scope& scope, const std::string& cause) {
  problems_.add(operator_name(node.id), cause, place_of(node, scope.prefix));
}

}  // namespace tctune::onnx
