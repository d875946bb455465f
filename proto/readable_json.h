#pragma once

#include <string>

namespace google::protobuf {
class Message;
}

namespace tctune {

// What to_json prints, with fields in the order of the .proto, map keys sorted, and whatever fits a
// line on one line. Equal messages give equal text. Options leave out their empty lists.
std::string to_readable_json(const google::protobuf::Message& message);

}  // namespace tctune
