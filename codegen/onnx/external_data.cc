#include "codegen/onnx/external_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <fstream>

#include "codegen/onnx/names.h"
#include "proto/error.h"

namespace tctune::onnx {
namespace {

namespace fs = std::filesystem;

int64_t amount(const std::map<std::string, std::string>& entries, const std::string& key,
               int64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  const std::string& text = entry->second;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0) {
    throw InputError(fmt::format("its external data has the {} {}", key, quoted(text)));
  }
  return value;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

fs::path locate(const fs::path& model, const std::string& location) {
  const auto outside = [&] {
    return InputError(
        fmt::format("its external data {} is outside the model's folder", quoted(location)));
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string::npos) {
    throw InputError("its external data has no valid location");
  }
  if (relative.is_absolute() || *relative.begin() == "..") throw outside();
  const fs::path folder = fs::absolute(model).parent_path();
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    throw InputError(fmt::format("its external data {} must be beside the model: {}",
                                 quoted(location), error.message()));
  }
  // Download caches make the model and its data links into one other folder.
  if (!is_inside(file, fs::canonical(folder, error)) &&
      !is_inside(file, fs::canonical(model, error).parent_path())) {
    throw outside();
  }
  return file;
}

}  // namespace

std::string read_external_data(const fs::path& model,
                               const std::map<std::string, std::string>& entries, int64_t size) {
  const auto entry = entries.find("location");
  const std::string location = entry == entries.end() ? "" : entry->second;
  const fs::path file = locate(model, location);
  const int64_t offset = amount(entries, "offset", 0);
  if (const int64_t length = amount(entries, "length", size); length != size) {
    throw InputError(fmt::format("it needs {} bytes, and its external data has {}", size, length));
  }
  std::error_code error;
  const auto available = static_cast<int64_t>(fs::file_size(file, error));
  if (error) throw InputError(fmt::format("its external data {} is not a file", quoted(location)));
  if (offset > available || size > available - offset) {
    throw InputError(fmt::format("it needs {} bytes at offset {} of {}, which has only {}", size,
                                 offset, quoted(location), available));
  }
  std::string bytes(size, '\0');
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(offset).read(bytes.data(), size)) {
    throw InputError(fmt::format("its external data {} cannot be read", quoted(location)));
  }
  return bytes;
}

}  // namespace tctune::onnx
