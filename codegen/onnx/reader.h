#pragma once

#include <filesystem>
#include <string>

#include "codegen/onnx/model.h"

// Reads ONNX's binary files. Each function throws InputError with the cause alone, which calls the
// file "it".
namespace tctune::onnx {

// `path` is where the bytes came from. External data is read from its folder.
Model parse_model(std::string bytes, const std::filesystem::path& path);

// A TensorProto.
Array parse_tensor(const std::string& bytes, const std::filesystem::path& path);

}  // namespace tctune::onnx
