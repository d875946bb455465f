#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// Reading the files that users name. Whatever is wrong with one is an InputError.
namespace tctune::client {

// A file, a pipe or a device, read from its start.
class InputFile {
 public:
  // `label` is what error messages call it.
  InputFile(const std::filesystem::path& path, std::string label);
  // Takes over an open stream.
  InputFile(std::FILE* stream, std::string label);

  // The next `count` bytes, or all that are left if those are fewer. Memory follows what is really
  // there, so `count` may come from a damaged header.
  std::string read(size_t count);

  // The bytes left. Unknown for a pipe.
  std::optional<uint64_t> remaining() const { return remaining_; }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string label_;
  std::unique_ptr<std::FILE, Closer> file_;
  std::optional<uint64_t> remaining_;
};

// Far above any program, manifest or kernel.
inline constexpr size_t kLargestWholeFile = size_t{64} << 20;

std::string read_bytes(const std::filesystem::path& path);

// The file as valid UTF-8 with no byte-order mark, however it was saved.
std::string read_text(const std::filesystem::path& path);
std::string read_standard_input();

}  // namespace tctune::client
