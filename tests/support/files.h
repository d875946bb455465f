#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tctune::testing {

std::filesystem::path source_directory();
// Where the built programs are, this test among them.
std::filesystem::path binary_directory();

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view contents);

// A new, empty folder that is removed with its owner.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tctune::testing
