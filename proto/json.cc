#include "proto/json.h"

#include <fmt/core.h>
#include <google/protobuf/util/json_util.h>

#include "proto/error.h"

namespace tctune {
namespace {

namespace util = google::protobuf::util;

std::string print(const google::protobuf::Message& message, bool complete) {
  util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.add_whitespace = complete;
  options.always_print_primitive_fields = complete;
  std::string text;
  const util::Status status = util::MessageToJsonString(message, &text, options);
  if (!status.ok()) throw std::logic_error(status.ToString());
  return text;
}

}  // namespace

std::string to_json(const google::protobuf::Message& message) { return print(message, true); }

std::string to_compact_json(const google::protobuf::Message& message) {
  return print(message, false);
}

void parse_json(std::string_view text, std::string_view what, google::protobuf::Message& message,
                UnknownFields unknown) {
  util::JsonParseOptions options;
  options.ignore_unknown_fields = unknown == UnknownFields::kIgnore;
  const util::Status status = util::JsonStringToMessage(std::string(text), &message, options);
  if (!status.ok()) throw InputError(fmt::format("{}: {}", what, status.message().as_string()));
}

}  // namespace tctune
