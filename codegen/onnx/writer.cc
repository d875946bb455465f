#include "codegen/onnx/writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/onnx/names.h"
#include "codegen/onnx/statement_printer.h"

namespace tctune::onnx {
namespace {

using Storages = std::vector<const Storage*>;

// In the draft's order.
Storages needed_by(const Draft& draft, const Storages& outputs) {
  std::set<const Storage*> needed(outputs.begin(), outputs.end());
  Storages live;
  for (auto storage = draft.storages().rbegin(); storage != draft.storages().rend(); ++storage) {
    if (!needed.contains(&*storage)) continue;
    live.push_back(&*storage);
    Storages reads;
    if (storage->statement) collect_reads(storage->statement->value, reads);
    needed.insert(reads.begin(), reads.end());
  }
  std::ranges::reverse(live);
  return live;
}

// A tensor would hide the builtin of its name.
void reserve_builtins(const Expression& value, Names& names) {
  if (value->operation == Operation::kCall) names.reserve(value->name);
  for (const Expression& operand : value->operands) reserve_builtins(operand, names);
}

// Windows gives these names to devices, whatever ending a file has.
bool names_device(std::string name) {
  std::ranges::transform(name, name.begin(), [](char letter) { return letter | 0x20; });
  const bool is_port = name.size() == 4 && (name.starts_with("com") || name.starts_with("lpt")) &&
                       name[3] >= '0' && name[3] <= '9';
  return is_port || name == "con" || name == "prn" || name == "aux" || name == "nul";
}

// Within each group, names that can stay as they are go first.
TensorNames name_tensors(const std::vector<Storages>& groups, const Storages& computed) {
  Names pool;
  for (const Storage* storage : computed) reserve_builtins(storage->statement->value, pool);
  TensorNames names;
  for (const Storages& group : groups) {
    for (const bool may_change : {false, true}) {
      for (const Storage* storage : group) {
        std::string wanted = storage->label;
        const bool is_parameter = storage->contents && !storage->statement;
        if (is_parameter && names_device(identifier_for(wanted))) wanted += '_';
        const bool can_stay = !storage->onnx_name.empty() && pool.is_free(wanted);
        if (names.of.contains(storage) || !(may_change || can_stay)) continue;
        names.all.insert(names.of[storage] = pool.claim(wanted));
      }
    }
  }
  return names;
}

std::vector<NamedTensor> named(const Storages& storages, const TensorNames& names) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(storages.size());
  for (const Storage* storage : storages) {
    const bool is_parameter = storage->contents && !storage->statement;
    tensors.push_back({names.of.at(storage), escaped(storage->onnx_name),
                       is_parameter ? *storage->contents : Array{storage->type, storage->shape}});
  }
  return tensors;
}

std::string declarations(const std::vector<NamedTensor>& tensors, bool more_follow) {
  std::string text;
  for (const NamedTensor& tensor : tensors) {
    std::string dimensions;
    for (const int64_t extent : tensor.array.shape) {
      dimensions += fmt::format("{}{}", dimensions.empty() ? "(" : ", ", extent);
    }
    text += fmt::format("  {}{}{} {}{}\n", type_spelling(tensor.array.type), dimensions,
                        dimensions.empty() ? "" : ")", tensor.name,
                        more_follow || &tensor != &tensors.back() ? "," : "");
  }
  return text;
}

std::string source_of(const ImportedModel& model, const Storages& computed,
                      const TensorNames& names) {
  const bool has_parameters = !model.parameters.empty();
  std::string text = fmt::format(
      "# Imported from ONNX. names.json gives each tensor's name there.\n"
      "def {}(\n{}{}{}) -> (\n{}) {{\n",
      model.name, declarations(model.inputs, has_parameters),
      has_parameters ? "  # Parameters, each in NAME.npy\n" : "",
      declarations(model.parameters, false), declarations(model.outputs, false));
  int node = -1;
  for (const Storage* storage : computed) {
    if (storage->node != node) text += fmt::format("  # {}\n", storage->origin);
    node = storage->node;
    text += print_statement(*storage, names);
  }
  return text + "}\n";
}

}  // namespace

ImportedModel write_definition(const std::string& name, const Draft& draft, const Storages& inputs,
                               const Storages& outputs) {
  const std::set<const Storage*> listed(outputs.begin(), outputs.end());
  Storages parameters;
  Storages computed;
  Storages intermediates;
  for (const Storage* storage : needed_by(draft, outputs)) {
    if (!storage->statement) {
      if (storage->contents) parameters.push_back(storage);
      continue;
    }
    computed.push_back(storage);
    if (!storage->onnx_name.empty() && !listed.contains(storage)) intermediates.push_back(storage);
  }
  const TensorNames names = name_tensors({joined(inputs, outputs), parameters, computed}, computed);
  ImportedModel model{.name = identifier_for(name),
                      .inputs = named(inputs, names),
                      .parameters = named(parameters, names),
                      .outputs = named(outputs, names),
                      .intermediates = named(intermediates, names),
                      .statements = static_cast<int>(computed.size())};
  model.source = source_of(model, computed, names);
  return model;
}

}  // namespace tctune::onnx
