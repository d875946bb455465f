#include "codegen/onnx/import.h"

#include <algorithm>

#include "codegen/lang/front_end.h"
#include "codegen/lang/source.h"
#include "codegen/onnx/graph_inputs.h"
#include "codegen/onnx/graph_walk.h"
#include "codegen/onnx/names.h"
#include "codegen/onnx/writer.h"

namespace tctune::onnx {
namespace {

// Such as "the output 'y' of Relu".
std::string output_subject(const Graph& graph, const std::string& name) {
  const auto producer = std::ranges::find_if(
      graph.nodes, [&](const Node& node) { return std::ranges::count(node.outputs, name) > 0; });
  return fmt::format("the output {}{}", quoted(name),
                     producer == graph.nodes.end() ? "" : " of " + printable(producer->id.type));
}

bool fits(const Shape& shape, const std::vector<Dimension>& declared) {
  return std::ranges::equal(shape, declared, [](int64_t extent, const Dimension& dimension) {
    return dimension.value.value_or(extent) == extent;
  });
}

std::vector<const Storage*> declare_outputs(const Graph& graph, const Values& values, Draft& draft,
                                            Problems& problems,
                                            std::vector<std::string>& warnings) {
  if (graph.outputs.empty()) problems.add("the graph", "it has no output");
  std::vector<const Storage*> storages;
  for (size_t position = 0; position < values.size(); ++position) {
    const Declaration& output = graph.outputs[position];
    const Value& value = values[position];
    const std::string subject = output_subject(graph, output.name);
    if (!output.obstacle.empty()) problems.add(subject, output.obstacle);
    if (!value) continue;
    const std::string found = describe(value->type(), value->shape());
    if (value->count() == 0) {
      problems.add(subject, fmt::format("it is {}, and TC has no empty tensors", found));
    } else if (output.type && output.type != value->type()) {
      problems.add(subject,
                   fmt::format("it is {}, and is declared {}", found, dtype_name(*output.type)));
    } else {
      // Tools that edit a model often leave its old shapes behind.
      if (output.shape && !fits(value->shape(), *output.shape)) {
        warnings.push_back(fmt::format("{} is {}, not of its declared shape", subject, found));
      }
      draft.begin_node("T" + subject.substr(1), output.name);
      storages.push_back(&draft.output(output.name, *value));
    }
  }
  return storages;
}

// The language has limits of its own, such as on the number of inputs.
void check_source(const std::string& source) {
  try {
    lang::analyze(lang::PlainProblem{.source = source, .filename = "model.tc"});
  } catch (const InputError& error) {
    throw InputError(fmt::format("its program is not valid TC: {}", error.what()));
  }
}

}  // namespace

const Declaration& find_input(const Model& model, const std::string& name) {
  const std::vector<Declaration>& inputs = model.graph.inputs;
  const auto exact = std::ranges::find(inputs, name, &Declaration::name);
  if (exact != inputs.end()) return *exact;
  const auto maps_to_name = [&](const Declaration& input) {
    return identifier_for(input.name) == name;
  };
  if (std::ranges::count_if(inputs, maps_to_name) == 1) {
    return *std::ranges::find_if(inputs, maps_to_name);
  }
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const Declaration& input : inputs) names.push_back(printable(input.name));
  throw InputError(fmt::format("it has no input {}{}", quoted(name),
                               names.empty() ? "" : ", only " + lang::quoted_list(names)));
}

ImportedModel import_model(const Model& model, const ImportOptions& options) {
  const std::map<std::string, CustomOperator> custom = read_custom_operators(options.operators);
  Problems problems;
  if (model.ir_version > kNewestIrVersion) {
    problems.add(fmt::format("IR version {}", model.ir_version),
                 fmt::format("only versions up to {} are supported", kNewestIrVersion));
  }
  Draft draft;
  const GraphInputs inputs = declare_inputs(model.graph, options, draft, problems);
  GraphWalk walk(model, custom, draft, problems);
  const Values values = walk.run(inputs.values);
  std::vector<std::string> warnings;
  const std::vector<const Storage*> outputs =
      declare_outputs(model.graph, values, draft, problems, warnings);
  problems.check();

  ImportedModel imported = write_definition(options.name, draft, inputs.storages, outputs);
  check_source(imported.source);
  for (const auto& [name, definition] : custom) {
    if (walk.used_operators().contains(name)) continue;
    warnings.push_back(fmt::format("no node uses {}, which {} defines", name, definition.filename));
  }
  imported.warnings = std::move(warnings);
  return imported;
}

}  // namespace tctune::onnx
