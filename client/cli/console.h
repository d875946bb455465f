#pragma once

#include <string>
#include <string_view>

namespace google::protobuf {
class Message;
}

namespace tctune::cli {

struct Arguments;

// Writes to standard output at once. Throws std::system_error if it cannot.
void print(std::string_view text);

// A command's result: `response` with --json, and otherwise `text`.
void print_result(const Arguments& arguments, const google::protobuf::Message& response,
                  std::string_view text);

// These write to standard error, and never fail. note and warn write one line, or none if the text
// is empty.
void print_aside(std::string_view text);
void note(std::string_view text);
void warn(std::string_view text);

// The front end's warnings, which carry their own place and label.
template <typename Strings>
void print_warnings(const Strings& warnings) {
  for (const std::string& warning : warnings) note(warning);
}

}  // namespace tctune::cli
