#include "codegen/onnx/problems.h"

#include <fmt/core.h>

#include <algorithm>

#include "proto/error.h"

namespace tctune::onnx {

void Problems::add(const std::string& subject, const std::string& cause, const std::string& node) {
  const std::string text = fmt::format("{}: {}", subject, cause);
  const auto [position, is_new] = positions_.try_emplace(text, entries_.size());
  if (is_new) entries_.push_back({text, node});
  ++entries_[position->second].count;
}

void Problems::check() const {
  if (entries_.empty()) return;
  std::string message = "it cannot be imported:";
  for (const Entry& entry : entries_) {
    std::string place = entry.first_node;
    if (!place.empty() && entry.count > 1) place += fmt::format(" and {} more", entry.count - 1);
    // A cause may go on with lines of a TC file.
    std::string text = entry.text;
    if (!place.empty())
      text.insert(std::min(text.find('\n'), text.size()), fmt::format(" ({})", place));
    message += "\n  ";
    message += text;
  }
  throw InputError(advice_.empty() ? message : message + "\n" + advice_);
}

}  // namespace tctune::onnx
