#include "server/dashboard/json_calls.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/util/json_util.h>

#include "codegen/lang/front_end.h"
#include "proto/json.h"
#include "server/operations/http_error.h"

namespace tctune::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// The request is already whole, and the gate has passed it.
class HttpCall final : public Call {
 public:
  HttpCall(const HttpRequest& http, Gate& gate, const Message& request,
           std::function<void(const Message&)> send)
      : http_(http), gate_(gate), request_(&request), send_(std::move(send)) {}

  const Caller& caller() const override { return http_.caller; }
  Gate& gate() const override { return gate_; }
  std::stop_token stop() override { return http_.stop; }

  bool read(Message& message) override {
    if (request_ == nullptr) return false;
    message.CheckTypeAndMergeFrom(*std::exchange(request_, nullptr));
    return true;
  }
  void write(const Message& message) override { send_(message); }
  void answer(const Message& message) override { send_(message); }

 private:
  void read_only_message(Message& message) override { read(message); }

  const HttpRequest& http_;
  Gate& gate_;
  const Message* request_;
  std::function<void(const Message&)> send_;
};

// By way of its bytes, since a cached answer is no more than those.
void copy_answer(const Call::Message& from, Message& to) {
  if (!to.ParseFromString(from.SerializeAsString())) {
    throw std::runtime_error(fmt::format("cannot encode a {}", to.GetTypeName()));
  }
}

template <typename Integer>
Integer integer_of(const std::string& name, const std::string& text) {
  Integer number = 0;
  if (!absl::SimpleAtoi(text, &number)) {
    throw InputError(fmt::format("{} must be a whole number up to {}, not '{}'", name,
                                 std::numeric_limits<Integer>::max(), text));
  }
  return number;
}

// TIMING_KIND_MEASURED, or just measured. Every enum starts with PREFIX_UNSPECIFIED.
int enum_of(const FieldDescriptor& field, const std::string& text) {
  const google::protobuf::EnumDescriptor& type = *field.enum_type();
  const size_t prefix = type.value(0)->name().rfind('_') + 1;
  std::vector<std::string> choices;
  choices.reserve(type.value_count());
  for (int index = 1; index < type.value_count(); ++index) {
    const auto& value = *type.value(index);
    choices.push_back(absl::AsciiStrToLower(value.name().substr(prefix)));
    if (text == value.name() || absl::AsciiStrToLower(text) == choices.back()) {
      return value.number();
    }
  }
  throw InputError(
      fmt::format("{} must be one of {}, not '{}'", field.name(), fmt::join(choices, ", "), text));
}

void refuse_second_value(const FieldDescriptor& field, const Message& request) {
  const google::protobuf::OneofDescriptor* choice = field.real_containing_oneof();
  if (choice == nullptr) return;
  if (const auto* other = request.GetReflection()->GetOneofFieldDescriptor(request, choice)) {
    throw InputError(fmt::format("give {} or {}, not both", other->name(), field.name()));
  }
}

}  // namespace

std::string json_line(const Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string text;
  const auto status = google::protobuf::util::MessageToJsonString(message, &text, options);
  if (!status.ok()) throw std::logic_error(status.ToString());
  text += '\n';
  return text;
}

bool read_truth(const std::string& name, const std::string& text) {
  bool truth = false;
  if (!absl::SimpleAtob(text, &truth)) {
    throw InputError(fmt::format("{} must be true or false, not '{}'", name, text));
  }
  return truth;
}

int read_count(const HttpRequest& http, const std::string& name) {
  const auto given = http.query.find(name);
  if (given == http.query.end() || given->second.empty()) return 0;
  const int count = integer_of<int32_t>(name, given->second);
  if (count < 0) throw InputError(name + " must not be below 0");
  return count;
}

void read_field(const std::string& name, const std::string& text, Message& request) {
  const FieldDescriptor& field = *request.GetDescriptor()->FindFieldByName(name);
  const google::protobuf::Reflection& reflection = *request.GetReflection();
  refuse_second_value(field, request);
  if (field.is_repeated()) {
    for (const absl::string_view part : absl::StrSplit(text, ',')) {
      reflection.AddEnumValue(&request, &field, enum_of(field, std::string(part)));
    }
    return;
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      if (lang::decode_source(text) != text) throw InputError(name + " is not UTF-8");
      return reflection.SetString(&request, &field, text);
    case FieldDescriptor::CPPTYPE_INT32:
      return reflection.SetInt32(&request, &field, integer_of<int32_t>(name, text));
    case FieldDescriptor::CPPTYPE_INT64:
      return reflection.SetInt64(&request, &field, integer_of<int64_t>(name, text));
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection.SetBool(&request, &field, read_truth(name, text));
    case FieldDescriptor::CPPTYPE_ENUM:
      return reflection.SetEnumValue(&request, &field, enum_of(field, text));
    default:
      throw std::logic_error(field.full_name() + " cannot be read from a URL");
  }
}

void read_query(const HttpRequest& http, const std::set<std::string>& allowed, Message& request) {
  for (const auto& [name, text] : http.query) {
    if (!allowed.contains(name)) {
      throw InputError(allowed.empty()
                           ? fmt::format("there is no parameter '{}'; this route takes none", name)
                           : fmt::format("there is no parameter '{}'; this route takes {}", name,
                                         fmt::join(allowed, ", ")));
    }
    const FieldDescriptor* field = request.GetDescriptor()->FindFieldByName(name);
    if (http.query.count(name) > 1 && (field == nullptr || !field->is_repeated())) {
      throw InputError(fmt::format("{} is given twice", name));
    }
    if (field != nullptr && !text.empty()) read_field(name, text, request);
  }
}

// A page of another site can send only forms and plain text without asking first, so this guards
// even against a browser that hides the Origin.
void read_body(const HttpRequest& http, Message& request) {
  const auto header = http.headers.find("content-type");
  const std::string type = header == http.headers.end() ? "" : header->second;
  if (absl::StripAsciiWhitespace(absl::AsciiStrToLower(type.substr(0, type.find(';')))) !=
      "application/json") {
    throw HttpError(415, "a POST needs Content-Type: application/json, as curl --json sends");
  }
  if (!http.body.empty()) parse_json(lang::decode_source(http.body), "the body", request);
}

JsonMethod::JsonMethod(const Methods& methods, Gate& gate, const std::string& name)
    : handler_(methods.handlers().at(name)), gate_(&gate), rule_(find_rule("/" + name)) {
  const auto* method = google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
      absl::StrReplaceAll(name, {{"/", "."}}));
  if (method == nullptr || rule_ == nullptr) throw std::logic_error(name + " is not declared");
  google::protobuf::MessageFactory& factory =
      *google::protobuf::MessageFactory::generated_factory();
  request_type_ = factory.GetPrototype(method->input_type());
  response_type_ = factory.GetPrototype(method->output_type());
}

std::unique_ptr<Message> JsonMethod::new_request() const {
  return std::unique_ptr<Message>(request_type_->New());
}

std::unique_ptr<Message> JsonMethod::new_response() const {
  return std::unique_ptr<Message>(response_type_->New());
}

std::set<std::string> JsonMethod::plain_fields() const {
  const google::protobuf::Descriptor& type = *request_type_->GetDescriptor();
  std::set<std::string> names;
  for (int index = 0; index < type.field_count(); ++index) {
    const FieldDescriptor& field = *type.field(index);
    // A choice of subject is made by the route's path.
    if (field.message_type() == nullptr && field.real_containing_oneof() == nullptr) {
      names.insert(field.name());
    }
  }
  return names;
}

void JsonMethod::stream(const HttpRequest& http, const Message& request,
                        const std::function<void(const Message&)>& receive) const {
  const std::unique_ptr<Message> part = new_response();
  HttpCall call(http, *gate_, request, [&](const Call::Message& message) {
    copy_answer(message, *part);
    receive(*part);
  });
  handler_(call);
}

void JsonMethod::call(const HttpRequest& http, const Message& request, Message& response) const {
  HttpCall call(http, *gate_, request,
                [&](const Call::Message& message) { copy_answer(message, response); });
  handler_(call);
}

}  // namespace tctune::server
