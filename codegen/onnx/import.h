#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "codegen/onnx/model.h"

// From an ONNX model with static shapes to one TC definition. reader.h gives the model.
namespace tctune::onnx {

// The newest versions whose meaning is known here.
inline constexpr int kNewestOpset = 29;
inline constexpr int kNewestIrVersion = 14;

// TC definitions, each named after the operator that it stands for.
struct OperatorFile {
  std::string filename;
  std::string source;
};

struct ImportOptions {
  std::string name = "model";             // what the definition's name is made from
  std::map<std::string, int64_t> sizes;   // of symbolic dimensions
  std::map<std::string, Array> bindings;  // inputs that become constants, by their ONNX names
  std::vector<OperatorFile> operators;
};

struct NamedTensor {
  std::string name;       // in TC, and safe as the name of a file
  std::string onnx_name;  // valid UTF-8; empty if the importer made the tensor
  Array array;            // only a parameter has bytes
};

struct ImportedModel {
  std::string name;
  std::string source;  // the front end accepts it, and it has no size to bind
  // The definition takes the inputs and then the parameters.
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> parameters;
  std::vector<NamedTensor> outputs;
  std::vector<NamedTensor> intermediates;
  int statements = 0;
  std::vector<std::string> warnings;
};

// The input that a user means by `name`, which is its name in ONNX or in TC. Throws InputError.
const Declaration& find_input(const Model& model, const std::string& name);

// Throws one InputError that lists all that stands in the way.
ImportedModel import_model(const Model& model, const ImportOptions& options);

}  // namespace tctune::onnx
