#include "proto/readable_json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <nlohmann/json.hpp>
#include <set>

#include "proto/json.h"
#include "tctune/v1/options.pb.h"

namespace tctune {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using Json = nlohmann::ordered_json;

constexpr size_t kLineWidth = 100;

bool is_well_known(const Descriptor& type) { return type.file()->package() == "google.protobuf"; }

Json in_field_order(const Json& object, const Descriptor& type);

Json field_in_order(const Json& value, const FieldDescriptor& field) {
  const Descriptor* type = field.message_type();
  if (type == nullptr || is_well_known(*type)) return value;
  if (field.is_map()) {
    std::set<std::string> keys;
    for (const auto& entry : value.items()) keys.insert(entry.key());
    Json sorted = Json::object();
    for (const std::string& key : keys)
      sorted[key] = field_in_order(value[key], *type->map_value());
    return sorted;
  }
  if (!field.is_repeated()) return in_field_order(value, *type);
  Json list = Json::array();
  for (const Json& element : value) list.push_back(in_field_order(element, *type));
  return list;
}

Json in_field_order(const Json& object, const Descriptor& type) {
  Json ordered = Json::object();
  for (int index = 0; index < type.field_count(); ++index) {
    const FieldDescriptor& field = *type.field(index);
    const auto value = object.find(field.name());
    if (value == object.end()) continue;
    if (&type == v1::Options::descriptor() && value->is_array() && value->empty()) continue;
    ordered[field.name()] = field_in_order(*value, field);
  }
  return ordered;
}

std::string key_of(const Json& parent, const Json::const_iterator& member) {
  return parent.is_object() ? Json(member.key()).dump() + ": " : "";
}

std::string on_one_line(const Json& value) {
  if (!value.is_structured()) return value.dump();
  std::string text;
  for (auto member = value.begin(); member != value.end(); ++member) {
    text += (text.empty() ? "" : ", ") + key_of(value, member) + on_one_line(*member);
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

// `column` is where the value starts on its line.
std::string laid_out(const Json& value, size_t indent, size_t column) {
  std::string text = on_one_line(value);
  const bool fits = indent > 0 && column + text.size() < kLineWidth;
  if (fits || !value.is_structured() || value.empty()) return text;
  text = value.is_object() ? "{" : "[";
  for (auto member = value.begin(); member != value.end(); ++member) {
    const std::string start = std::string(indent + 2, ' ') + key_of(value, member);
    text += member == value.begin() ? "\n" : ",\n";
    text += start + laid_out(*member, indent + 2, start.size());
  }
  return text + "\n" + std::string(indent, ' ') + (value.is_object() ? "}" : "]");
}

}  // namespace

std::string to_readable_json(const google::protobuf::Message& message) {
  const Json document = in_field_order(Json::parse(to_json(message)), *message.GetDescriptor());
  return laid_out(document, 0, 0) + "\n";
}

}  // namespace tctune
