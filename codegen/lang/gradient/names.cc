#include "codegen/lang/gradient/names.h"

#include <fmt/core.h>

#include "codegen/lang/vocabulary.h"

namespace tctune::lang::gradient {

std::string Namespace::claim(const std::string& wish) {
  std::string name = wish;
  int& number = last_numbers_.emplace(wish, 1).first->second;
  while (has(name) || is_reserved(name)) {
    ++number;
    name = fmt::format("{}_{}", wish, number);
  }
  taken_.insert(name);
  return name;
}

bool Namespace::has(const std::string& name) const {
  return taken_.contains(name) || (outer_ != nullptr && outer_->has(name));
}

std::string type_spelling(ScalarType type) {
  if (type == ScalarType::kFloat16) return "half";
  if (type == ScalarType::kFloat32) return "float";
  return type == ScalarType::kFloat64 ? "double" : std::string(dtype_name(type));
}

}  // namespace tctune::lang::gradient
