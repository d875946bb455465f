#pragma once

#include <optional>
#include <string_view>

// Characters in source text. decode_source() is declared in front_end.h.
namespace tctune::lang {

struct Character {
  char32_t code = 0;
  int bytes = 0;  // 0 if the text does not start with valid UTF-8
};

// The first character of a text that is not empty.
Character first_character(std::string_view text);

// What a word processor or an input method turned into this character. Empty for an invisible one.
std::optional<std::string_view> ascii_twin(char32_t code);

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool starts_name(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}
constexpr bool continues_name(char letter) { return starts_name(letter) || is_digit(letter); }

// The identifier that `text` starts with, which may be empty.
std::string_view leading_name(std::string_view text);

}  // namespace tctune::lang
