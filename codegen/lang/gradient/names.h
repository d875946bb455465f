#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/lang/gradient/formula.h"

namespace tctune::lang::gradient {

// Hands out names that differ from each other, from reserved words and from an outer scope's.
class Namespace {
 public:
  Namespace() = default;
  explicit Namespace(const Namespace* outer) : outer_(outer) {}

  // The wish itself if that is free, and otherwise with a number after it.
  std::string claim(const std::string& wish);
  bool has(const std::string& name) const;

 private:
  const Namespace* outer_ = nullptr;
  std::set<std::string> taken_;
  std::map<std::string, int> last_numbers_;
};

// What things are called in one definition's text.
struct Names {
  Namespace taken;
  std::vector<std::string> tensors;
  // The definition's sizes, and the dimensions that got a size of their own.
  std::map<Formula, std::string> sizes;
};

// As people spell it: float, and not float32.
std::string type_spelling(ScalarType type);

}  // namespace tctune::lang::gradient
