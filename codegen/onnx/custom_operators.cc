#include "codegen/onnx/custom_operators.h"

#include <algorithm>

#include "codegen/lang/encoding.h"
#include "codegen/lang/front_end.h"
#include "codegen/onnx/names.h"
#include "codegen/onnx/statement_printer.h"

namespace tctune::onnx {
namespace {

struct Extent {
  size_t begin = 0;
  size_t end = 0;  // leaves out the comments that follow
  std::string name;
};

// The file cannot be parsed yet, since each definition has template constants of its own.
std::vector<Extent> find_definitions(std::string_view text) {
  std::vector<Extent> definitions;
  for (size_t offset = 0; offset < text.size();) {
    if (text[offset] == '#') {
      offset = text.find_first_of("\r\n", offset);
      continue;
    }
    const std::string_view word = lang::leading_name(text.substr(offset));
    if (word == "def") {
      definitions.push_back({offset});
    } else if (!definitions.empty() && definitions.back().name.empty()) {
      definitions.back().name = word;
    }
    const bool is_blank = static_cast<uint8_t>(text[offset]) <= ' ';
    offset += std::max<size_t>(word.size(), 1);
    if (!definitions.empty() && !is_blank) definitions.back().end = offset;
  }
  return definitions;
}

std::set<std::string> placeholders_in(std::string_view text) {
  std::set<std::string> names;
  for (size_t offset = text.find('{'); offset != std::string_view::npos;
       offset = text.find('{', offset)) {
    ++offset;
    const std::string_view name = lang::leading_name(text.substr(offset));
    if (text.substr(offset).starts_with('{')) {
      ++offset;
    } else if (!name.empty() && text.substr(offset + name.size()).starts_with('}')) {
      names.emplace(name);
    }
  }
  return names;
}

// Numbers are separated by commas. Nothing for a tensor, a graph and the like.
std::optional<std::string> text_of(const Attribute& attribute) {
  if (attribute.kind == AttributeKind::kText) return escaped(attribute.text);
  if (attribute.kind == AttributeKind::kOther || attribute.kind > AttributeKind::kText) return {};
  std::string text;
  for (const int64_t value : attribute.integers) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
  }
  for (const double value : attribute.reals) {
    text += text.empty() ? "" : ", ";
    text += literal_text(ScalarType::kFloat32, {.real = value});
  }
  return text;
}

Expression translate(const lang::Node& node, const Expressions& indices,
                     const std::map<int64_t, Tensor>& tensors) {
  Expressions operands;
  operands.reserve(node.operands.size());
  for (const lang::Expression& operand : node.operands) {
    operands.push_back(translate(*operand, indices, tensors));
  }
  switch (node.operation) {
    case Operation::kConstant:
      return literal(node.type, {node.integer, node.real});
    case Operation::kIndex:
      return indices[node.integer];
    case Operation::kRead:
      return tensors.at(node.integer).at(operands);
    case Operation::kCast:
      return cast(node.type, operands[0]);
    case Operation::kCall:
      return builtin(node.function, std::move(operands));
    default:
      return apply(node.operation, std::move(operands));
  }
}

Tensors inline_program(const lang::Program& program, const Call& call) {
  Draft& draft = call.draft();
  std::map<int64_t, Tensor> tensors;
  for (int position = 0; position < call.input_count(); ++position) {
    tensors.emplace(position, draft.stored(call.input(position), program.tensors[position].name));
  }
  for (const lang::Statement& statement : program.statements) {
    const lang::Tensor& target = program.tensors[statement.tensor];
    Expressions axes;
    Expressions indices;
    axes.reserve(statement.axes.size());
    indices.reserve(statement.axes.size());
    for (const lang::Axis& range : statement.axes) {
      axes.push_back(axis(range.name, range.extent()));
      indices.push_back(axes.back() + range.begin);
    }
    const int rank = static_cast<int>(target.shape.size());
    const Expression value = translate(*statement.value, indices, tensors);
    const Tensor result =
        draft.reduce(statement.reduction, head(axes, rank), tail(axes, rank), value, target.name);
    tensors.emplace(statement.tensor, draft.stored(result, target.name));
  }
  Tensors outputs;
  for (const auto& [position, tensor] : tensors) {
    if (program.tensors[position].role == lang::Role::kOutput) outputs.push_back(tensor);
  }
  return outputs;
}

}  // namespace

std::vector<std::string> CustomOperator::objections_to(const Node& node) const {
  std::vector<std::string> objections;
  for (const auto& [name, attribute] : node.attributes) {
    if (!placeholders.contains(name)) {
      objections.push_back(fmt::format("the attribute {0} is not used: {1} has no {{{0}}} for it",
                                       printable(name), filename));
    } else if (!text_of(attribute)) {
      objections.push_back(
          fmt::format("the attribute {} is not supported, since it is not numbers or text", name));
    }
  }
  for (const std::string& name : placeholders) {
    if (node.attributes.contains(name)) continue;
    objections.push_back(fmt::format("it lacks the attribute {}, which {} uses", name, filename));
  }
  return objections;
}

Tensors CustomOperator::lower(const Call& call) const {
  lang::PlainProblem problem{.source = source, .filename = filename};
  for (const auto& [name, attribute] : call.node().attributes) {
    problem.constants[name] = *text_of(attribute);
  }
  // Doubled braces are only undone where there is some constant.
  if (source.find("{{") != std::string::npos) problem.constants.emplace("def", "");
  const lang::Signature signature = lang::signature_of(problem);
  require(std::ssize(signature.inputs) == call.input_count(),
          "its definition in {} takes {} inputs, and the node has {}", filename,
          signature.inputs.size(), call.input_count());
  std::vector<lang::Argument> arguments;
  arguments.reserve(signature.inputs.size());
  for (int position = 0; position < call.input_count(); ++position) {
    const Tensor& tensor = call.input(position);
    arguments.push_back({signature.inputs[position].name, tensor.type(), tensor.shape()});
  }
  problem.sizes = lang::infer_sizes(signature, arguments);
  return inline_program(lang::analyze(problem), call);
}

std::map<std::string, CustomOperator> read_custom_operators(
    const std::vector<OperatorFile>& files) {
  std::map<std::string, CustomOperator> operators;
  for (const OperatorFile& file : files) {
    const std::string text = lang::decode_source(file.source);
    const std::vector<Extent> definitions = find_definitions(text);
    require(!definitions.empty(), "{} has no definition", file.filename);
    for (const auto& [begin, end, name] : definitions) {
      // What comes before is blanked, so that errors give the right place.
      std::string source = text.substr(0, end);
      std::replace_if(
          source.begin(), source.begin() + static_cast<int64_t>(begin),
          [](char letter) { return letter != '\n' && letter != '\r'; }, ' ');
      const auto [entry, is_new] =
          operators.emplace(name, CustomOperator{file.filename, source, placeholders_in(source)});
      require(is_new, "{} is defined in {}, and again in {}", name, entry->second.filename,
              file.filename);
    }
  }
  return operators;
}

}  // namespace tctune::onnx
