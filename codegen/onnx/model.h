#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/onnx/array.h"

// An ONNX file as plain data, so that only its reader needs Protobuf. Nothing here has been
// checked, except that each array's bytes fit its shape.
namespace tctune::onnx {

// A tensor that the file holds.
struct StoredTensor {
  std::optional<Array> array;
  std::string obstacle;  // why there is no array
};

// One of ONNX's numbers for an element type. The name is ONNX's, in lower case.
std::optional<ScalarType> element_type(int64_t code);
std::string element_type_name(int64_t code);

struct Graph;

enum class AttributeKind : uint8_t {
  kOther,
  kInteger,
  kIntegers,
  kReal,
  kReals,
  kText,
  kTensor,
  kGraph,
};

struct Attribute {
  AttributeKind kind = AttributeKind::kOther;
  std::vector<int64_t> integers;  // exactly one for kInteger
  std::vector<double> reals;      // likewise
  std::string text;
  StoredTensor tensor;
  std::shared_ptr<const Graph> graph;
  std::string reference;  // in a function: the caller's attribute that gives the value
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

// ONNX's own domain is the empty one, however the file spells it.
struct OperatorId {
  std::string domain;
  std::string type;
  std::string overload;

  auto operator<=>(const OperatorId&) const = default;
};

struct Node {
  std::string name;
  OperatorId id;
  std::vector<std::string> inputs;  // an optional one that is left out has no name
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct Dimension {
  std::optional<int64_t> value;
  std::string symbol;
};

// What a graph says about an input or an output.
struct Declaration {
  std::string name;
  std::optional<ScalarType> type;
  std::string obstacle;  // if it is declared with a type that TC lacks
  std::optional<std::vector<Dimension>> shape;
};

struct Initializer {
  std::string name;
  StoredTensor tensor;
};

struct Graph {
  std::string name;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
};

struct Function {
  Graph body;
  Attributes defaults;
  std::vector<std::string> attributes;  // all that it takes
  std::optional<int64_t> opset;
};

struct Model {
  int64_t ir_version = 0;
  std::optional<int64_t> opset;  // of ONNX's own domain
  Graph graph;
  std::map<OperatorId, Function> functions;
};

}  // namespace tctune::onnx
