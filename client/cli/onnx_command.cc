#include <fmt/core.h>

#include <deque>
#include <filesystem>
#include <limits>
#include <set>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/format.h"
#include "client/cli/requests.h"
#include "client/cli/values.h"
#include "client/cpp/files.h"
#include "client/cpp/npy.h"
#include "client/cpp/npy_file.h"
#include "client/cpp/output_folder.h"
#include "codegen/onnx/import.h"
#include "codegen/onnx/names.h"
#include "codegen/onnx/reader.h"
#include "proto/error.h"
#include "proto/json.h"
#include "tctune/v1/onnx_import.pb.h"

namespace tctune::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProgramFile = "model.tc";
constexpr const char* kNamesFile = "names.json";
// One more than Protobuf reads, so that a longer file is refused for its length.
constexpr size_t kMostBytes = size_t{std::numeric_limits<int>::max()} + 1;

// Puts the file's name before the cause of an InputError.
template <typename Work>
auto about(const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, error.what()));
  }
}

onnx::Array read_binding(const std::string& path, const onnx::Declaration& input) {
  if (fs::path(path).extension() == ".pb") {
    const std::string bytes = client::InputFile(path, path).read(kMostBytes);
    return about(path, [&] { return onnx::parse_tensor(bytes, path); });
  }
  if (!input.type)
    throw InputError(fmt::format("the input {} has no type that TC has", input.name));
  v1::TensorData tensor = client::read_npy(path, as_utf8(input.name), *input.type);
  return {*input.type,
          {tensor.shape().begin(), tensor.shape().end()},
          std::make_shared<std::string>(std::move(*tensor.mutable_data()))};
}

onnx::ImportOptions import_options_of(const Arguments& arguments, const onnx::Model& model) {
  onnx::ImportOptions options{.name = fs::path(arguments.path).stem().string(),
                              .sizes = parse_sizes(arguments.sizes)};
  for (const auto& binding : parse_assignments("--bind", "NAME=x.npy", arguments.bindings)) {
    const onnx::Declaration input =
        about(arguments.path, [&] { return onnx::find_input(model, binding.first); });
    if (!options.bindings.emplace(input.name, read_binding(binding.second, input)).second) {
      throw InputError(fmt::format("--bind names the input {} twice", binding.first));
    }
  }
  options.operators.reserve(arguments.operators.size());
  for (const std::string& path : arguments.operators) {
    options.operators.push_back({as_utf8(path), client::read_text(path)});
  }
  return options;
}

template <typename Message>
void describe_tensor(const onnx::NamedTensor& tensor, Message& message) {
  message.set_name(tensor.name);
  message.set_dtype(std::string(dtype_name(tensor.array.type)));
  message.mutable_shape()->Add(tensor.array.shape.begin(), tensor.array.shape.end());
}

v1::OnnxImport report_of(const onnx::Model& model, const onnx::ImportedModel& imported) {
  const auto list = [](const std::vector<onnx::NamedTensor>& tensors, auto* field) {
    for (const onnx::NamedTensor& tensor : tensors) {
      v1::OnnxTensor& message = *field->Add();
      describe_tensor(tensor, message);
      message.set_onnx_name(tensor.onnx_name);
    }
  };
  v1::OnnxImport report;
  report.set_name(imported.name);
  list(imported.inputs, report.mutable_inputs());
  list(imported.parameters, report.mutable_parameters());
  list(imported.outputs, report.mutable_outputs());
  list(imported.intermediates, report.mutable_intermediates());
  report.set_nodes(static_cast<int32_t>(model.graph.nodes.size()));
  report.set_statements(imported.statements);
  for (const std::string& warning : imported.warnings) report.add_warnings(warning);
  return report;
}

// The parameters of an earlier import into this folder that the new one lacks. One that was left
// could be taken for an input by `run --inputs`.
std::vector<std::string> stale_files(const fs::path& folder, const onnx::ImportedModel& imported) {
  v1::OnnxImport earlier;
  try {
    if (!fs::is_regular_file(folder / kNamesFile)) return {};
    parse_json(client::read_text(folder / kNamesFile), kNamesFile, earlier, UnknownFields::kIgnore);
  } catch (const InputError&) {
    return {};
  }
  std::set<std::string> stale;
  for (const v1::OnnxTensor& parameter : earlier.parameters()) {
    if (onnx::identifier_for(parameter.name()) != parameter.name()) continue;
    stale.insert(client::npy_file_name(parameter.name()));
  }
  for (const onnx::NamedTensor& parameter : imported.parameters) {
    stale.erase(client::npy_file_name(parameter.name));
  }
  return {stale.begin(), stale.end()};
}

// Gives up each parameter's bytes as it copies them, so that a large model is in memory once.
void write_folder(const fs::path& folder, onnx::ImportedModel imported, const std::string& names) {
  std::deque<v1::TensorData> tensors;
  std::deque<std::string> storage;
  std::vector<client::OutputFile> files;
  files.reserve(imported.parameters.size() + 2);
  for (onnx::NamedTensor& parameter : imported.parameters) {
    v1::TensorData& tensor = tensors.emplace_back();
    describe_tensor(parameter, tensor);
    tensor.set_data(*parameter.array.bytes);
    parameter.array.bytes.reset();
    files.push_back(client::npy_file(tensor, storage));
  }
  files.push_back({kNamesFile, {names}});
  files.push_back({kProgramFile, {imported.source}});
  client::write_files(folder, files, stale_files(folder, imported));
}

std::string describe_import(const v1::OnnxImport& report, const fs::path& folder) {
  Table table("<<<<");
  const auto list = [&](const char* role, const auto& tensors) {
    for (const v1::OnnxTensor& tensor : tensors) {
      std::vector<std::string> cells = {role, tensor.name(),
                                        format_tensor_type(tensor.dtype(), tensor.shape())};
      if (tensor.onnx_name() != tensor.name()) cells.push_back("was " + tensor.onnx_name());
      table.add_row(std::move(cells));
    }
  };
  list("  input", report.inputs());
  list("  output", report.outputs());
  return fmt::format("Wrote {} with {} from {}, and {}\n{}", (folder / kProgramFile).string(),
                     plural(report.statements(), "statement"), plural(report.nodes(), "node"),
                     plural(report.parameters_size(), "parameter"), table.to_string());
}

}  // namespace

ExitStatus import_onnx(const Arguments& arguments) {
  const std::string& path = arguments.path;
  const fs::path folder = arguments.out.value_or("");
  client::check_output_folder(folder, {kNamesFile, kProgramFile});
  std::string bytes = client::InputFile(path, path).read(kMostBytes);
  onnx::Model model = about(path, [&] { return onnx::parse_model(std::move(bytes), path); });
  const onnx::ImportOptions options = import_options_of(arguments, model);
  onnx::ImportedModel imported = about(path, [&] { return onnx::import_model(model, options); });
  const v1::OnnxImport report = report_of(model, imported);
  model = {};
  write_folder(folder, std::move(imported), to_json(report));
  for (const std::string& warning : report.warnings()) warn(warning);
  print_result(arguments, report, describe_import(report, folder));
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
