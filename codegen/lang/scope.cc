#include "codegen/lang/scope.h"

#include <fmt/core.h>

namespace tctune::lang {

std::string Scope::describe(const Box& witness, IndexSet indices) const {
  std::string text;
  for (size_t index = 0; index < witness.size(); ++index) {
    if (!contains(indices, index)) continue;
    text += fmt::format("{} {} = {}", text.empty() ? " at" : ",", statement.indices[index].text,
                        integer_spelling(witness[index].low));
  }
  return text;
}

// Adding zero turns -0 into 0.
std::string integer_spelling(Number value) { return fmt::format("{:.0f}", value + 0); }

}  // namespace tctune::lang
