#include "client/cli/console.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "client/cli/arguments.h"
#include "proto/readable_json.h"

namespace tctune::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void print_result(const Arguments& arguments, const google::protobuf::Message& response,
                  std::string_view text) {
  print(arguments.json ? to_readable_json(response) : text);
}

void print_aside(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void note(std::string_view text) {
  if (!text.empty()) print_aside(std::string(text) + (text.ends_with('\n') ? "" : "\n"));
}

void warn(std::string_view text) {
  if (!text.empty()) note("tctune: warning: " + std::string(text));
}

}  // namespace tctune::cli
