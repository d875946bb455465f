#include "client/cpp/files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "codegen/lang/front_end.h"
#include "proto/error.h"

namespace tctune::client {
namespace {

constexpr size_t kFirstPipeRead = size_t{1} << 16;

[[noreturn]] void throw_unreadable(const std::string& label) {
  throw InputError(
      fmt::format("cannot read {}: {}", label, std::generic_category().message(errno)));
}

std::string read_whole(InputFile file, const std::string& label) {
  std::string bytes = file.read(kLargestWholeFile + 1);
  if (bytes.size() > kLargestWholeFile) {
    throw InputError(fmt::format("cannot read {}: it is larger than the limit of {} MiB", label,
                                 kLargestWholeFile >> 20));
  }
  return bytes;
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& path, std::string label)
    : InputFile(std::fopen(path.c_str(), "rbe"), std::move(label)) {}

InputFile::InputFile(std::FILE* stream, std::string label)
    : label_(std::move(label)), file_(stream) {
  struct stat status {};
  if (file_ == nullptr || fstat(fileno(file_.get()), &status) != 0) throw_unreadable(label_);
  if (S_ISDIR(status.st_mode)) {
    throw InputError(fmt::format("cannot read {}: it is a folder, not a file", label_));
  }
  if (S_ISREG(status.st_mode)) remaining_ = status.st_size;
}

std::string InputFile::read(size_t count) {
  if (remaining_) count = std::min<uint64_t>(count, *remaining_);
  std::string bytes;
  while (bytes.size() < count) {
    const size_t filled = bytes.size();
    bytes.resize(remaining_ ? count : std::min(count, std::max(2 * filled, kFirstPipeRead)));
    const size_t wanted = bytes.size() - filled;
    const size_t received = std::fread(bytes.data() + filled, 1, wanted, file_.get());
    if (std::ferror(file_.get()) != 0) throw_unreadable(label_);
    bytes.resize(filled + received);
    if (received < wanted) break;
  }
  if (remaining_) *remaining_ -= bytes.size();
  return bytes;
}

std::string read_bytes(const std::filesystem::path& path) {
  return read_whole(InputFile(path, path.string()), path.string());
}

std::string read_standard_input() {
  const std::string label = "standard input";
  return lang::decode_source(read_whole(InputFile(fdopen(dup(STDIN_FILENO), "rb"), label), label));
}

std::string read_text(const std::filesystem::path& path) {
  return lang::decode_source(read_bytes(path));
}

}  // namespace tctune::client
