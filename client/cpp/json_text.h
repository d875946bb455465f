#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proto/json.h"

// Reads Protobuf JSON that people have edited.
namespace tctune::client {

// As parse_json, but a syntax error has its line and column, a bad value has its path, a repeated
// key is refused, comments are skipped, and an enum may drop its prefix: "tiled".
void parse_edited_json(std::string_view text, std::string_view what,
                       google::protobuf::Message& message,
                       UnknownFields unknown = UnknownFields::kRefuse);

// A top-level integer, if the text is a JSON object that has one under this key.
std::optional<int64_t> peek_integer(std::string_view text, const std::string& key);

}  // namespace tctune::client
