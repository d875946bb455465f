#include "server/stages/excerpt.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <climits>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "codegen/lang/syntax.h"

namespace tctune::server {
namespace {

using lang::Node;
using lang::Operation;

// Beside those of lang::syntax::precedence_of.
constexpr int kLoosest = 0;
constexpr int kPrefix = 6;

// A tensor and one of its dimensions.
using Dimension = std::pair<int, size_t>;

void visit(const Node& node, const std::function<void(const Node&)>& visitor) {
  visitor(node);
  for (const lang::Expression& operand : node.operands) visit(*operand, visitor);
}

// A literal is an int32 or a float32 with no sign, so any other constant is a term that folds.
std::string spell_integer(int64_t value) {
  if (value > INT_MIN && value <= INT_MAX) return std::to_string(value);
  return fmt::format("int64({}) * 65536 + {}", spell_integer(value >> 16), value & 0xffff);
}

std::string spell_constant(const Node& node) {
  const auto as_type = [&](const std::string& text) {
    return fmt::format("{}({})", dtype_name(node.type), text);
  };
  if (!is_float(node.type)) {
    const bool is_literal = node.type == ScalarType::kInt32 && node.integer != INT_MIN;
    return is_literal ? spell_integer(node.integer) : as_type(spell_integer(node.integer));
  }
  if (std::isinf(node.real)) return as_type(node.real < 0 ? "-1.0 / 0.0" : "1.0 / 0.0");
  const auto narrow = static_cast<float>(node.real);
  const bool was_integer = std::abs(node.real) < 0x1p63 && node.real == std::trunc(node.real);
  if (was_integer && (node.real < 0 || narrow != node.real)) {
    return as_type(spell_integer(static_cast<int64_t>(node.real)));
  }
  std::string text = fmt::to_string(narrow);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return node.type == ScalarType::kFloat32 ? text : as_type(text);
}

class Writer {
 public:
  Writer(const lang::Program& program, const Excerpt& excerpt)
      : program_(program), excerpt_(excerpt) {
    std::set<int> known;
    for (const int position : excerpt.statements) {
      const lang::Statement& statement = program.statements[position];
      for (const int tensor : tensors_read_by(statement)) {
        if (known.insert(tensor).second) inputs_.push_back(tensor);
      }
      known.insert(statement.tensor);
      reserve_names(statement);
      link_dimensions(statement);
    }
    for (const int tensor : excerpt.outputs) name_tensor(tensor);
    for (const int tensor : known) name_tensor(tensor);
  }

  lang::PlainProblem write(const std::string& name) {
    lang::PlainProblem problem = {.numerics = program_.numerics};
    std::vector<std::string> inputs;
    inputs.reserve(inputs_.size());
    for (const int tensor : inputs_) inputs.push_back(declare(tensor, problem.sizes));
    std::vector<std::string> outputs;
    outputs.reserve(excerpt_.outputs.size());
    for (const int tensor : excerpt_.outputs) outputs.push_back(names_.at(tensor));
    problem.source = fmt::format("def {}({}) -> ({}) {{\n", name, fmt::join(inputs, ", "),
                                 fmt::join(outputs, ", "));
    for (const int position : excerpt_.statements) {
      problem.source += spell_statement(program_.statements[position]);
    }
    problem.source += "}\n";
    return problem;
  }

 private:
  void reserve_names(const lang::Statement& statement) {
    for (const lang::Axis& axis : statement.axes) taken_.insert(axis.name);
    visit(*statement.value, [&](const Node& node) {
      if (node.operation == Operation::kCall) taken_.insert(node.function);
    });
  }

  std::string take_name(const std::string& wanted) {
    std::string name = wanted;
    for (int number = 2; !taken_.insert(name).second; ++number) {
      name = fmt::format("{}_{}", wanted, number);
    }
    return name;
  }

  void name_tensor(int tensor) {
    if (!names_.contains(tensor)) names_[tensor] = take_name(program_.tensors[tensor].name);
  }

  // For each axis, the dimensions that it runs over exactly. None if it has any other part in a
  // subscript, since inference might then give it another range.
  std::vector<std::vector<Dimension>> dimensions_spanned(const lang::Statement& statement) const {
    std::vector<std::vector<Dimension>> spanned(statement.axes.size());
    std::set<int64_t> irregular;
    visit(*statement.value, [&](const Node& read) {
      if (read.operation != Operation::kRead) return;
      const auto tensor = static_cast<int>(read.integer);
      for (size_t position = 0; position < read.operands.size(); ++position) {
        const Node& subscript = *read.operands[position];
        if (subscript.operation == Operation::kIndex &&
            statement.axes[subscript.integer].begin == 0 &&
            statement.axes[subscript.integer].end == program_.tensors[tensor].shape[position]) {
          spanned[subscript.integer].emplace_back(tensor, position);
          continue;
        }
        visit(subscript, [&](const Node& part) {
          if (part.operation == Operation::kIndex) irregular.insert(part.integer);
        });
      }
    });
    for (const int64_t axis : irregular) spanned[axis].clear();
    return spanned;
  }

  Dimension leader_of(Dimension dimension) const {
    while (links_.contains(dimension)) dimension = links_.at(dimension);
    return dimension;
  }

  // Dimensions that one index runs over share a size, which is named after that index.
  void link_dimensions(const lang::Statement& statement) {
    std::vector<std::vector<Dimension>> spanned = dimensions_spanned(statement);
    for (size_t axis = 0; axis < spanned.size(); ++axis) {
      if (spanned[axis].empty()) continue;
      if (axis < program_.tensors[statement.tensor].shape.size()) {
        spanned[axis].emplace_back(statement.tensor, axis);
      }
      const Dimension leader = leader_of(spanned[axis].front());
      index_names_.emplace(leader, statement.axes[axis].name);
      for (const Dimension& dimension : spanned[axis]) {
        if (const Dimension other = leader_of(dimension); other != leader) links_[other] = leader;
      }
    }
  }

  std::string size_name(const Dimension& dimension) {
    const Dimension leader = leader_of(dimension);
    if (!size_names_.contains(leader)) {
      std::string name = index_names_.contains(leader) ? index_names_.at(leader) : "Size";
      name[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
      size_names_[leader] = take_name(name);
    }
    return size_names_.at(leader);
  }

  std::string declare(int position, lang::Sizes& sizes) {
    const lang::Tensor& tensor = program_.tensors[position];
    std::vector<std::string> dimensions;
    dimensions.reserve(tensor.shape.size());
    for (const int64_t extent : tensor.shape) {
      dimensions.push_back(size_name({position, dimensions.size()}));
      sizes[dimensions.back()] = extent;
    }
    return fmt::format("{} {}", apply(dtype_name(tensor.type), dimensions), names_.at(position));
  }

  static std::string apply(std::string_view name, const std::vector<std::string>& arguments) {
    if (arguments.empty()) return std::string(name);
    return fmt::format("{}({})", name, fmt::join(arguments, ", "));
  }

  std::string spell_statement(const lang::Statement& statement) const {
    const std::vector<std::vector<Dimension>> spanned = dimensions_spanned(statement);
    std::vector<std::string> left;
    std::vector<std::string> ranges;
    for (size_t position = 0; position < statement.axes.size(); ++position) {
      const lang::Axis& axis = statement.axes[position];
      if (position < program_.tensors[statement.tensor].shape.size()) left.push_back(axis.name);
      if (!spanned[position].empty()) continue;
      ranges.push_back(fmt::format("{} in {}:{}", axis.name, spell_integer(axis.begin),
                                   spell_integer(axis.end)));
    }
    const bool reduces = statement.reduction != lang::Reduction::kNone;
    return fmt::format("  {} {} {}{}{}\n", apply(names_.at(statement.tensor), left),
                       lang::syntax::assignment_spelling(statement.reduction, reduces),
                       spell(statement, *statement.value, kLoosest),
                       ranges.empty() ? "" : " where ", fmt::join(ranges, ", "));
  }

  // Empty for an operator.
  std::string_view callee_of(const Node& node) const {
    if (node.operation == Operation::kRead) return names_.at(static_cast<int>(node.integer));
    return lang::syntax::callee_spelling(node);
  }

  // In parentheses if it binds less tightly than `context`.
  std::string spell(const lang::Statement& statement, const Node& node, int context) const {
    if (node.operation == Operation::kConstant) return spell_constant(node);
    if (node.operation == Operation::kIndex) return statement.axes[node.integer].name;
    const auto operand = [&](size_t position, int precedence) {
      return spell(statement, *node.operands[position], precedence);
    };
    if (const std::string_view callee = callee_of(node); !callee.empty()) {
      std::vector<std::string> arguments(node.operands.size());
      for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = operand(i, kLoosest);
      return apply(callee, arguments);
    }
    if (node.operands.size() == 1) {
      return (node.operation == Operation::kNot ? "!" : "-") + operand(0, kPrefix);
    }
    const std::string_view infix = lang::syntax::infix_spelling(node.operation);
    const int precedence = lang::syntax::precedence_of(infix);
    const std::string text = infix.empty() ? fmt::format("{} ? {} : {}", operand(0, kLoosest + 1),
                                                         operand(1, kLoosest), operand(2, kLoosest))
                                           : fmt::format("{} {} {}", operand(0, precedence), infix,
                                                         operand(1, precedence + 1));
    return precedence < context ? "(" + text + ")" : text;
  }

  const lang::Program& program_;
  const Excerpt& excerpt_;
  std::vector<int> inputs_;
  std::set<std::string> taken_;
  std::map<int, std::string> names_;  // of tensors
  std::map<Dimension, Dimension> links_;
  std::map<Dimension, std::string> index_names_;
  std::map<Dimension, std::string> size_names_;
};

}  // namespace

lang::PlainProblem write_excerpt(const lang::Program& program, const Excerpt& excerpt,
                                 const std::string& name) {
  return Writer(program, excerpt).write(name);
}

std::vector<int> tensors_read_by(const lang::Statement& statement) {
  std::vector<int> tensors;
  visit(*statement.value, [&](const Node& node) {
    if (node.operation == Operation::kRead && std::ranges::count(tensors, node.integer) == 0) {
      tensors.push_back(static_cast<int>(node.integer));
    }
  });
  return tensors;
}

}  // namespace tctune::server
