#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace tctune::onnx {

// The `size` bytes of a tensor that the model keeps in another file. `entries` are the tensor's
// location, offset and length. Throws InputError if the file is not inside the model's folder, or
// is too short.
std::string read_external_data(const std::filesystem::path& model,
                               const std::map<std::string, std::string>& entries, int64_t size);

}  // namespace tctune::onnx
