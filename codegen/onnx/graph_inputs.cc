#include "codegen/onnx/graph_inputs.h"

#include <algorithm>

#include "codegen/lang/source.h"
#include "codegen/onnx/names.h"

namespace tctune::onnx {
namespace {

// The dimensions that --size binds. It takes identifiers, so other symbols are mapped, and a
// dimension with no symbol is called after its input and position, as in x_0.
class Symbols {
 public:
  explicit Symbols(std::map<std::string, int64_t> sizes) : sizes_(std::move(sizes)) {}

  const std::string& name_of(const Declaration& input, size_t dimension) {
    const std::string& stated = (*input.shape)[dimension].symbol;
    const bool is_anonymous = stated.empty() || stated == "?";
    const std::string symbol = is_anonymous ? fmt::format("{} {}", input.name, dimension) : stated;
    const auto [entry, is_new] = names_.try_emplace(symbol, identifier_for(symbol));
    if (is_new) {
      while (std::ranges::count(in_order_, entry->second) > 0) entry->second += '_';
      in_order_.push_back(entry->second);
    }
    return entry->second;
  }

  // Whether the dimension can have this extent, which it then has.
  bool accept(const std::string& name, int64_t extent) {
    return sizes_.try_emplace(name, extent).first->second == extent;
  }

  std::optional<int64_t> value_of(const std::string& name) const {
    return sizes_.contains(name) ? std::optional(sizes_.at(name)) : std::nullopt;
  }

  void report(Problems& problems) const {
    std::string missing;
    for (const std::string& name : in_order_) {
      if (!sizes_.contains(name))
        missing += fmt::format("{}{}=N", missing.empty() ? "" : ",", name);
    }
    if (!missing.empty()) {
      problems.add("symbolic dimensions", "they need values; add --size " + missing);
    }
    for (const auto& [name, value] : sizes_) {
      if (std::ranges::count(in_order_, name) > 0) continue;
      problems.add("--size " + name, in_order_.empty()
                                         ? "the inputs have no symbolic dimension"
                                         : "the inputs have only " + lang::quoted_list(in_order_));
    }
  }

 private:
  std::map<std::string, int64_t> sizes_;
  std::map<std::string, std::string> names_;
  std::vector<std::string> in_order_;
};

void check_binding(const Declaration& input, const Array& array, Symbols& symbols) {
  const std::string bound = describe(array.type, array.shape);
  require(input.obstacle.empty(), "{}", input.obstacle);
  require(!input.type || input.type == array.type, "it is {}, and is bound to {}",
          dtype_name(input.type.value_or(array.type)), bound);
  if (!input.shape) return;
  require(input.shape->size() == array.shape.size(), "it has rank {}, and is bound to {}",
          input.shape->size(), bound);
  for (size_t dimension = 0; dimension < array.shape.size(); ++dimension) {
    std::optional<int64_t> extent = (*input.shape)[dimension].value;
    if (!extent) {
      const std::string& name = symbols.name_of(input, dimension);
      if (symbols.accept(name, array.shape[dimension])) continue;
      extent = symbols.value_of(name);
    }
    require(extent == array.shape[dimension], "its dimension {} is {}, and it is bound to {}",
            dimension, *extent, bound);
  }
}

// Nothing if a size is missing.
std::optional<Shape> shape_of(const Declaration& input, Symbols& symbols) {
  require(input.obstacle.empty(), "{}", input.obstacle);
  require(input.type.has_value(), "it has no type");
  require(input.shape.has_value(), "it has no shape, not even a rank");
  Shape shape;
  for (size_t dimension = 0; dimension < input.shape->size(); ++dimension) {
    std::optional<int64_t> extent = (*input.shape)[dimension].value;
    if (!extent) extent = symbols.value_of(symbols.name_of(input, dimension));
    if (extent) shape.push_back(*extent);
  }
  if (shape.size() < input.shape->size()) return std::nullopt;
  require(checked_count(shape) > 0,
          "it has the shape {}, and TC has no empty tensors; add --bind {}=FILE", list_text(shape),
          printable(input.name));
  return shape;
}

}  // namespace

GraphInputs declare_inputs(const Graph& graph, const ImportOptions& options, Draft& draft,
                           Problems& problems) {
  std::set<std::string> initialized;
  for (const Initializer& initializer : graph.initializers) initialized.insert(initializer.name);
  Symbols symbols(options.sizes);
  GraphInputs inputs;
  // Bound inputs go first, since their shapes give sizes to the others.
  for (const bool is_bound : {true, false}) {
    for (const Declaration& input : graph.inputs) {
      if (options.bindings.contains(input.name) != is_bound) continue;
      if (!is_bound && initialized.contains(input.name)) continue;
      const auto [entry, is_new] = inputs.values.try_emplace(input.name);
      try {
        require(is_new, "it is declared twice");
        if (is_bound) {
          check_binding(input, options.bindings.at(input.name), symbols);
          entry->second = draft.initializer(input.name, options.bindings.at(input.name));
        } else if (const std::optional<Shape> shape = shape_of(input, symbols)) {
          inputs.storages.push_back(&draft.input(input.name, *input.type, *shape));
          entry->second = Tensor(*inputs.storages.back());
        }
      } catch (const InputError& error) {
        problems.add("the input " + quoted(input.name), error.what());
      }
    }
  }
  symbols.report(problems);
  return inputs;
}

}  // namespace tctune::onnx
