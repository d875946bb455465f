#include "codegen/lang/signature.h"

#include <fmt/format.h>

#include <set>

#include "codegen/lang/limits.h"
#include "codegen/lang/source.h"

namespace tctune::lang {
namespace {

// As in the source: "float32(N, 3) x".
std::string declaration_of(const Parameter& input) {
  std::vector<std::string> dimensions;
  dimensions.reserve(input.dimensions.size());
  for (const Dimension& dimension : input.dimensions) {
    dimensions.push_back(dimension.name.empty() ? std::to_string(dimension.value) : dimension.name);
  }
  return fmt::format("{}({}) {}", dtype_name(input.type), fmt::join(dimensions, ", "), input.name);
}

std::map<std::string, const Argument*> match_by_name(const Signature& signature,
                                                     std::span<const Argument> arguments) {
  std::vector<std::string> names;
  std::map<std::string, const Argument*> matched;
  for (const Parameter& input : signature.inputs) {
    names.push_back(input.name);
    matched[input.name] = nullptr;
  }
  for (const Argument& argument : arguments) {
    const auto entry = matched.find(argument.name);
    if (entry == matched.end()) {
      throw InputError(fmt::format("'{}' has no input named '{}'; its inputs are {}",
                                   signature.name, argument.name, quoted_list(names)));
    }
    if (entry->second != nullptr)
      throw InputError(fmt::format("the input '{}' is given twice", argument.name));
    entry->second = &argument;
  }
  std::erase_if(names, [&](const std::string& name) { return matched[name] != nullptr; });
  if (!names.empty()) {
    throw InputError(fmt::format("'{}' is missing the input{} {}", signature.name,
                                 names.size() == 1 ? "" : "s", quoted_list(names)));
  }
  return matched;
}

[[noreturn]] void refuse_shape(const Parameter& input, const Argument& argument,
                               std::string_view reason) {
  throw InputError(fmt::format("the input '{}' has the shape ({}), which does not fit '{}': {}",
                               input.name, fmt::join(argument.shape, ", "), declaration_of(input),
                               reason));
}

}  // namespace

Signature to_signature(const syntax::Definition& definition) {
  Signature signature{.name = definition.name.text, .sizes = definition.sizes};
  for (const syntax::Declaration& input : definition.inputs) {
    Parameter parameter{.name = input.name.text, .type = input.type.value_or(ScalarType::kFloat32)};
    for (const syntax::Term& dimension : input.dimensions) {
      parameter.dimensions.push_back({dimension.name, static_cast<int64_t>(dimension.number)});
    }
    signature.inputs.push_back(std::move(parameter));
  }
  for (const syntax::Declaration& output : definition.outputs)
    signature.outputs.push_back(output.name.text);
  return signature;
}

std::vector<Size> order_sizes(const std::string& definition, const std::vector<std::string>& names,
                              const Sizes& given) {
  const std::set<std::string_view> known(names.begin(), names.end());
  for (const auto& [name, value] : given) {
    if (!known.contains(name)) {
      throw InputError(fmt::format("unknown size '{}': the sizes of '{}' are {}{}", name,
                                   definition, quoted_list(names), suggest(name, names)));
    }
    if (value < 1 || value > kMaxDimension) {
      throw InputError(
          fmt::format("the size '{}' is {}, but a size must be positive and at most {}", name,
                      value, kMaxDimension));
    }
  }
  std::vector<Size> sizes;
  std::vector<std::string> missing;
  for (const std::string& name : names) {
    if (const auto entry = given.find(name); entry != given.end()) {
      sizes.push_back({name, entry->second});
    } else {
      missing.push_back(name);
    }
  }
  if (!missing.empty()) {
    throw InputError(fmt::format("'{}' is missing a value for the size{} {}", definition,
                                 missing.size() == 1 ? "" : "s", quoted_list(missing)));
  }
  return sizes;
}

Sizes infer_sizes(const Signature& signature, std::span<const Argument> arguments,
                  const Sizes& stated) {
  const std::map<std::string, const Argument*> matched = match_by_name(signature, arguments);
  Sizes sizes = stated;
  std::map<std::string, std::string> origins;  // the input that gave each size that was not stated
  for (const Parameter& input : signature.inputs) {
    const Argument& argument = *matched.at(input.name);
    if (argument.type != input.type) {
      throw InputError(fmt::format("the input '{}' has the type {}, but is declared as {}",
                                   input.name, dtype_name(argument.type), dtype_name(input.type)));
    }
    if (argument.shape.size() != input.dimensions.size()) {
      refuse_shape(
          input, argument,
          fmt::format("its rank is {}, not {}", argument.shape.size(), input.dimensions.size()));
    }
    for (size_t position = 0; position < argument.shape.size(); ++position) {
      const auto& [name, value] = input.dimensions[position];
      const int64_t actual = argument.shape[position];
      if (actual < 1 || actual > kMaxDimension) {
        refuse_shape(input, argument,
                     fmt::format("a dimension must be positive and at most {}", kMaxDimension));
      }
      if (name.empty()) {
        if (actual != value)
          refuse_shape(input, argument, fmt::format("dimension {} must be {}", position, value));
      } else if (sizes.emplace(name, actual).second) {
        origins[name] = input.name;
      } else if (sizes[name] != actual) {
        const std::string origin =
            origins.contains(name) ? "in '" + origins[name] + "'" : "as given";
        refuse_shape(input, argument,
                     fmt::format("the size '{}' is {} {}", name, sizes[name], origin));
      }
    }
  }
  order_sizes(signature.name, signature.sizes, sizes);  // refuses a stated size that is unknown
  return sizes;
}

}  // namespace tctune::lang
