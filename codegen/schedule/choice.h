#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

// A space of mappings is a sequence of choices, where what is offered depends on what was chosen
// before. That describes conditional spaces without listing them, and keeps nearly every point
// legal.
namespace tctune::codegen {

struct Choice {
  // Stable across sizes and targets, so a point from one problem can guide another.
  const std::string& name;
  std::span<const int64_t> values;  // ascending, and never empty
  int64_t preferred;                // one of `values`: what the default mapping would take here
  bool ordered;                     // whether near values behave alike, or are only labels
};

// Returns one of the choice's values.
using Chooser = std::function<int64_t(const Choice&)>;

// The value of each choice that was made, pinned ones included. Equal points are equal mappings.
using Point = std::map<std::string, int64_t>;

}  // namespace tctune::codegen
