#pragma once

#include <string>
#include <string_view>

namespace google::protobuf {
class Message;
}

namespace tctune {

// Indented Protobuf JSON with the field names of the .proto and default values included.
std::string to_json(const google::protobuf::Message& message);

// The same on one line, without default values.
std::string to_compact_json(const google::protobuf::Message& message);

enum class UnknownFields { kRefuse, kIgnore };

// Throws InputError. Its message starts with `what`, which names the text for the user.
void parse_json(std::string_view text, std::string_view what, google::protobuf::Message& message,
                UnknownFields unknown = UnknownFields::kRefuse);

}  // namespace tctune
