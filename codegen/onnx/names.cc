#include "codegen/onnx/names.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lang/encoding.h"
#include "codegen/lang/vocabulary.h"

namespace tctune::onnx {
namespace {

// With a number and ".npy" added, this is well within what file systems allow.
constexpr size_t kLongestName = 120;

std::string folded(std::string name) {
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return name;
}

}  // namespace

std::string escaped(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const lang::Character character = lang::first_character(name);
    // U+2028 and U+2029 end a line in some editors, and so would seem to end a comment.
    const bool is_control = character.code < 0x20 || character.code == 0x2028 ||
                            character.code == 0x2029 ||
                            (character.code >= 0x7F && character.code < 0xA0);
    const bool is_plain = character.bytes > 0 && !is_control;
    if (is_plain) {
      text += name.substr(0, character.bytes);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(name[0]));
    }
    name.remove_prefix(is_plain ? character.bytes : 1);
  }
  return text;
}

std::string printable(std::string_view name) {
  return escaped(name.substr(0, kLongestName)) + (name.size() > kLongestName ? "..." : "");
}

std::string identifier_for(std::string_view name) {
  std::string result;
  bool gap = false;
  for (const char letter : name) {
    const bool fits = lang::continues_name(letter);
    if (fits && gap && !result.empty()) result += '_';
    if (fits) result += letter;
    gap = !fits;
  }
  // The end of a path tells more than its start.
  if (result.size() > kLongestName) result.erase(0, result.size() - kLongestName);
  if (result.empty() || lang::is_digit(result[0])) result.insert(0, "v");
  if (lang::is_reserved(result) || lang::type_named(result)) result += '_';
  return result;
}

bool Names::is_free(const std::string& name) const {
  return identifier_for(name) == name && !spellings_.contains(name) &&
         !folded_.contains(folded(name));
}

std::string Names::claim(std::string_view wanted) {
  const std::string stem = identifier_for(wanted);
  std::string name = stem;
  while (spellings_.contains(name) || !folded_.insert(folded(name)).second) {
    int& number = last_numbers_.try_emplace(folded(stem), 1).first->second;
    ++number;
    name = fmt::format("{}_{}", stem, number);
  }
  return name;
}

}  // namespace tctune::onnx
