#include "codegen/onnx/reader.h"

#include <fmt/core.h>
#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <array>
#include <limits>

#include "codegen/onnx/external_data.h"
#include "codegen/onnx/names.h"
#include "proto/error.h"

namespace tctune::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::TensorProto;

// Fields that ONNX added after the library's version, and that change what a model means.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

// Reading by field number works whether or not the library knows the field.
std::vector<std::string> fields_numbered(const google::protobuf::Message& message, int number) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  google::protobuf::UnknownFieldSet parsed;
  const bool is_known = message.GetDescriptor()->FindFieldByNumber(number) != nullptr;
  if (is_known) parsed.ParseFromString(message.SerializeAsString());
  const google::protobuf::UnknownFieldSet& fields =
      is_known ? parsed : reflection.GetUnknownFields(message);
  std::vector<std::string> values;
  for (int position = 0; position < fields.field_count(); ++position) {
    const google::protobuf::UnknownField& field = fields.field(position);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

std::string overload_of(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> values = fields_numbered(message, number);
  return values.empty() ? "" : values.back();
}

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <typename Message>
std::optional<int64_t> opset_of(const Message& message) {
  std::optional<int64_t> newest;
  for (const ::onnx::OperatorSetIdProto& opset : message.opset_import()) {
    if (!plain_domain(opset.domain()).empty()) continue;
    if (!newest || opset.version() > *newest) newest = opset.version();
  }
  return newest;
}

// Narrow types and the bits of 16-bit floats stand in the low bytes of a wider field.
template <typename Field>
std::string low_bytes(const Field& field, int size) {
  std::string bytes;
  bytes.reserve(static_cast<size_t>(field.size()) * size);
  for (const auto& element : field) bytes.append(reinterpret_cast<const char*>(&element), size);
  return bytes;
}

std::string listed_bytes(const TensorProto& tensor, ScalarType type) {
  const int size = byte_size(type);
  switch (type) {
    case ScalarType::kFloat32:
      return low_bytes(tensor.float_data(), size);
    case ScalarType::kFloat64:
      return low_bytes(tensor.double_data(), size);
    case ScalarType::kInt64:
      return low_bytes(tensor.int64_data(), size);
    case ScalarType::kUInt32:
    case ScalarType::kUInt64:
      return low_bytes(tensor.uint64_data(), size);
    default:
      return low_bytes(tensor.int32_data(), size);
  }
}

std::string unsupported_type(int64_t code) {
  return fmt::format("the type {} is not supported", element_type_name(code));
}

Declaration declaration_of(const ::onnx::ValueInfoProto& value) {
  Declaration declaration{.name = value.name()};
  const ::onnx::TypeProto& type = value.type();
  if (type.has_sequence_type()) declaration.obstacle = "the type sequence is not supported";
  if (type.has_optional_type()) declaration.obstacle = "the type optional is not supported";
  if (type.has_map_type()) declaration.obstacle = "the type map is not supported";
  if (type.has_sparse_tensor_type()) declaration.obstacle = "sparse tensors are not supported";
  if (!type.has_tensor_type()) return declaration;
  const int code = type.tensor_type().elem_type();
  declaration.type = element_type(code);
  if (!declaration.type && code != 0) declaration.obstacle = unsupported_type(code);
  if (!type.tensor_type().has_shape()) return declaration;
  declaration.shape.emplace();
  for (const auto& stated : type.tensor_type().shape().dim()) {
    Dimension& dimension = declaration.shape->emplace_back();
    dimension.symbol = stated.dim_param();
    // Some converters write -1 for a dimension that they do not know.
    if (stated.has_dim_value() && stated.dim_value() >= 0) dimension.value = stated.dim_value();
  }
  return declaration;
}

// Takes the tensors' bytes out of the messages, so that a large model is in memory once.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : path_(path) {}

  StoredTensor tensor(TensorProto& message) const {
    const std::optional<ScalarType> type = element_type(message.data_type());
    if (!type) return {.obstacle = unsupported_type(message.data_type())};
    try {
      return {.array = array(message, *type)};
    } catch (const InputError& error) {
      throw InputError(fmt::format("the tensor {}: {}", quoted(message.name()), error.what()));
    }
  }

  Graph graph(::onnx::GraphProto& message) const {
    Graph graph{.name = message.name()};
    graph.inputs.reserve(message.input_size());
    for (const auto& input : message.input()) graph.inputs.push_back(declaration_of(input));
    graph.outputs.reserve(message.output_size());
    for (const auto& output : message.output()) graph.outputs.push_back(declaration_of(output));
    graph.initializers.reserve(message.initializer_size() + message.sparse_initializer_size());
    for (TensorProto& stored : *message.mutable_initializer()) {
      graph.initializers.push_back({stored.name(), tensor(stored)});
    }
    for (const ::onnx::SparseTensorProto& sparse : message.sparse_initializer()) {
      graph.initializers.push_back(
          {sparse.values().name(), {.obstacle = "sparse tensors are not supported"}});
    }
    graph.nodes = nodes(*message.mutable_node());
    return graph;
  }

  Function function(::onnx::FunctionProto& message) const {
    Function function{.attributes = {message.attribute().begin(), message.attribute().end()},
                      .opset = opset_of(message)};
    function.body.inputs.reserve(message.input_size());
    for (const std::string& name : message.input()) function.body.inputs.push_back({name});
    function.body.outputs.reserve(message.output_size());
    for (const std::string& name : message.output()) function.body.outputs.push_back({name});
    for (const std::string& bytes : fields_numbered(message, kFunctionDefaultsField)) {
      AttributeProto stated;
      if (!stated.ParseFromString(bytes)) {
        throw InputError(fmt::format("the function {} is damaged", quoted(message.name())));
      }
      function.attributes.push_back(stated.name());
      function.defaults[stated.name()] = attribute(stated);
    }
    function.body.nodes = nodes(*message.mutable_node());
    return function;
  }

 private:
  Array array(TensorProto& message, ScalarType type) const {
    Shape shape(message.dims().begin(), message.dims().end());
    const int64_t size = checked_count(shape) * byte_size(type);
    std::string bytes;
    if (message.data_location() == TensorProto::EXTERNAL) {
      std::map<std::string, std::string> entries;
      for (const auto& entry : message.external_data()) entries[entry.key()] = entry.value();
      bytes = read_external_data(path_, entries, size);
    } else {
      bytes = message.has_raw_data() ? std::move(*message.mutable_raw_data())
                                     : listed_bytes(message, type);
    }
    if (std::ssize(bytes) != size) {
      throw InputError(fmt::format("{}{} needs {} bytes, and it has {}", dtype_name(type),
                                   list_text(shape), size, bytes.size()));
    }
    if (type == ScalarType::kBool) {
      for (char& byte : bytes) byte = byte == 0 ? 0 : 1;
    }
    return {type, std::move(shape), std::make_shared<std::string>(std::move(bytes))};
  }

  Attribute attribute(AttributeProto& message) const {
    Attribute result;
    switch (message.type()) {
      case AttributeProto::INT:
        result = {.kind = AttributeKind::kInteger, .integers = {message.i()}};
        break;
      case AttributeProto::INTS:
        result = {.kind = AttributeKind::kIntegers,
                  .integers = {message.ints().begin(), message.ints().end()}};
        break;
      case AttributeProto::FLOAT:
        result = {.kind = AttributeKind::kReal, .reals = {message.f()}};
        break;
      case AttributeProto::FLOATS:
        result = {.kind = AttributeKind::kReals,
                  .reals = {message.floats().begin(), message.floats().end()}};
        break;
      case AttributeProto::STRING:
        result = {.kind = AttributeKind::kText, .text = message.s()};
        break;
      case AttributeProto::TENSOR:
        result = {.kind = AttributeKind::kTensor, .tensor = tensor(*message.mutable_t())};
        break;
      case AttributeProto::GRAPH:
        result = {.kind = AttributeKind::kGraph,
                  .graph = std::make_shared<Graph>(graph(*message.mutable_g()))};
        break;
      default:
        break;
    }
    result.reference = message.ref_attr_name();
    return result;
  }

  std::vector<Node> nodes(google::protobuf::RepeatedPtrField<::onnx::NodeProto>& messages) const {
    std::vector<Node> result;
    for (::onnx::NodeProto& message : messages) {
      Node& node = result.emplace_back();
      node.name = message.name();
      node.id = {plain_domain(message.domain()), message.op_type(),
                 overload_of(message, kNodeOverloadField)};
      node.inputs.assign(message.input().begin(), message.input().end());
      node.outputs.assign(message.output().begin(), message.output().end());
      for (AttributeProto& stated : *message.mutable_attribute()) {
        if (!node.attributes.emplace(stated.name(), attribute(stated)).second) {
          throw InputError(fmt::format("a {} node has the attribute {} twice",
                                       printable(node.id.type), quoted(stated.name())));
        }
      }
    }
    return result;
  }

  const std::filesystem::path& path_;
};

[[noreturn]] void refuse_model(const std::string& bytes) {
  if (bytes.empty()) throw InputError("it is empty");
  if (bytes.starts_with("PK")) {
    throw InputError("it is a zip archive, such as torch.save writes; export the model to ONNX");
  }
  if (bytes.starts_with("\x1f\x8b")) throw InputError("it is compressed with gzip; unpack it");
  if (bytes.starts_with("version https://git-lfs")) {
    throw InputError("it is a Git LFS pointer; get the model with `git lfs pull`");
  }
  throw InputError("it is not an ONNX model in binary form, or it is damaged or truncated");
}

struct ElementType {
  std::string_view name;
  std::optional<ScalarType> type;
};

// In the order of TensorProto.DataType.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float", ScalarType::kFloat32},
    {"uint8", ScalarType::kUInt8},
    {"int8", ScalarType::kInt8},
    {"uint16", ScalarType::kUInt16},
    {"int16", ScalarType::kInt16},
    {"int32", ScalarType::kInt32},
    {"int64", ScalarType::kInt64},
    {"string"},
    {"bool", ScalarType::kBool},
    {"float16", ScalarType::kFloat16},
    {"double", ScalarType::kFloat64},
    {"uint32", ScalarType::kUInt32},
    {"uint64", ScalarType::kUInt64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", ScalarType::kBFloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

bool is_listed(int64_t code) { return code >= 0 && code < std::ssize(kElementTypes); }

}  // namespace

std::optional<ScalarType> element_type(int64_t code) {
  return is_listed(code) ? kElementTypes[code].type : std::nullopt;
}

std::string element_type_name(int64_t code) {
  return is_listed(code) ? std::string(kElementTypes[code].name) : fmt::format("number {}", code);
}

Model parse_model(std::string bytes, const std::filesystem::path& path) {
  if (bytes.size() > std::numeric_limits<int>::max()) {
    throw InputError("it is past Protobuf's limit of 2 GiB; save it with external data");
  }
  ::onnx::ModelProto message;
  if (!message.ParseFromString(bytes) || !message.has_graph()) refuse_model(bytes);
  std::string().swap(bytes);
  const Reader reader(path);
  Model model{.ir_version = message.ir_version(),
              .opset = opset_of(message),
              .graph = reader.graph(*message.mutable_graph())};
  for (::onnx::FunctionProto& function : *message.mutable_functions()) {
    const OperatorId id{plain_domain(function.domain()), function.name(),
                        overload_of(function, kFunctionOverloadField)};
    if (!model.functions.emplace(id, reader.function(function)).second) {
      throw InputError(fmt::format("it defines the function {} twice", quoted(id.type)));
    }
  }
  return model;
}

Array parse_tensor(const std::string& bytes, const std::filesystem::path& path) {
  TensorProto message;
  if (!message.ParseFromString(bytes) || !message.has_data_type()) {
    throw InputError("it is neither a .npy file nor an ONNX tensor");
  }
  const StoredTensor stored = Reader(path).tensor(message);
  if (!stored.array) throw InputError(stored.obstacle);
  return *stored.array;
}

}  // namespace tctune::onnx
