#include "client/cpp/json_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "proto/error.h"

namespace tctune::client {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::EnumDescriptor;
using google::protobuf::FieldDescriptor;
using Json = nlohmann::ordered_json;

constexpr int kDeepestNesting = 32;

// Throws InputError with a message that does not name the text.
Json parse_strictly(std::string_view text) {
  std::vector<std::set<std::string>> open_objects;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kDeepestNesting) throw InputError("it is nested too deeply");
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(parsed.get<std::string>()).second) {
      throw InputError(fmt::format("{} is given twice", parsed.dump()));
    }
    return true;
  };
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) throw InputError("it is empty");
  try {
    return Json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.kind] cause"
    const bool closed_early = message.find("unexpected '}'; expected string") != message.npos ||
                              message.find("unexpected ']'; expected '['") != message.npos;
    throw InputError(fmt::format("not valid JSON: {}{}", message.substr(message.find("] ") + 2),
                                 closed_early ? "; JSON allows no comma after the last item" : ""));
  }
}

// Checks a document against a message type, and brings it to the form that Protobuf reads.
class Conformer {
 public:
  explicit Conformer(UnknownFields unknown) : unknown_(unknown) {}

  void conform(Json& object, const Descriptor& type, const std::string& path) const {
    if (!object.is_object()) mismatch(object, path.empty() ? "it" : path, "an object, {...}");
    for (auto member = object.begin(); member != object.end(); ++member) {
      const std::string inner = path.empty() ? member.key() : path + "." + member.key();
      const FieldDescriptor* field = type.FindFieldByName(member.key());
      if (field == nullptr) field = type.FindFieldByCamelcaseName(member.key());
      if (field == nullptr && unknown_ == UnknownFields::kRefuse) refuse_field(type, inner);
      if (field == nullptr) continue;
      if (member.key() != field->name() && object.contains(field->name())) {
        throw InputError(fmt::format("{} is given twice, also as {}", inner, field->name()));
      }
      if (!member->is_null()) conform_field(*member, *field, inner);
    }
  }

 private:
  [[noreturn]] static void mismatch(const Json& value, const std::string& path,
                                    std::string_view expected) {
    const std::string found = value.is_structured()
                                  ? fmt::format("an {}", value.type_name())
                                  : value.dump(-1, ' ', /*ensure_ascii=*/true).substr(0, 60);
    throw InputError(fmt::format("{} must be {}, not {}", path, expected, found));
  }

  [[noreturn]] static void refuse_field(const Descriptor& type, const std::string& path) {
    std::vector<std::string> names;
    names.reserve(type.field_count());
    for (int index = 0; index < type.field_count(); ++index) {
      names.push_back(type.field(index)->name());
    }
    throw InputError(
        fmt::format("unknown field '{}'; the fields are {}", path, fmt::join(names, ", ")));
  }

  void conform_field(Json& value, const FieldDescriptor& field, const std::string& path) const {
    if (field.is_map()) return;
    if (!field.is_repeated()) return conform_value(value, field, path);
    if (!value.is_array()) value = Json::array({value});
    for (size_t index = 0; index < value.size(); ++index) {
      conform_value(value[index], field, fmt::format("{}[{}]", path, index));
    }
  }

  void conform_value(Json& value, const FieldDescriptor& field, const std::string& path) const {
    if (field.message_type() != nullptr) return conform(value, *field.message_type(), path);
    if (value.is_structured() || value.is_null()) mismatch(value, path, "a single value");
    if (field.enum_type() != nullptr) conform_enum(value, *field.enum_type(), path);
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_INT32 && !is_int32(value)) {
      mismatch(value, path, "a whole number that fits 32 bits");
    }
  }

  static bool is_int32(const Json& value) {
    int32_t parsed = 0;
    if (value.is_string()) return absl::SimpleAtoi(value.get<std::string>(), &parsed);
    if (!value.is_number()) return false;
    const double number = value.get<double>();
    return number >= INT32_MIN && number <= INT32_MAX && number == static_cast<int32_t>(number);
  }

  static void conform_enum(Json& value, const EnumDescriptor& type, const std::string& path) {
    if (value.is_number() && is_int32(value) && type.FindValueByNumber(value.get<int>())) return;
    const std::string& first = type.value(0)->name();  // PREFIX_UNSPECIFIED
    const size_t prefix = first.rfind('_') + 1;
    const std::string given = value.is_string() ? value.get<std::string>() : "";
    std::vector<std::string> names;
    for (int index = 0; index < type.value_count(); ++index) {
      const std::string& name = type.value(index)->name();
      if (absl::EqualsIgnoreCase(given, name) ||
          absl::EqualsIgnoreCase(given, name.substr(prefix))) {
        value = name;
        return;
      }
      if (index > 0) names.push_back(absl::AsciiStrToLower(name.substr(prefix)));
    }
    mismatch(value, path, fmt::format("one of {}", fmt::join(names, ", ")));
  }

  UnknownFields unknown_;
};

}  // namespace

void parse_edited_json(std::string_view text, std::string_view what,
                       google::protobuf::Message& message, UnknownFields unknown) {
  Json document;
  try {
    document = parse_strictly(text);
    Conformer(unknown).conform(document, *message.GetDescriptor(), "");
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", what, error.what()));
  }
  parse_json(document.dump(), what, message, unknown);
}

std::optional<int64_t> peek_integer(std::string_view text, const std::string& key) {
  try {
    const Json document = parse_strictly(text);
    const auto value = document.find(key);
    if (value != document.end() && value->is_number_integer()) return value->get<int64_t>();
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace tctune::client
