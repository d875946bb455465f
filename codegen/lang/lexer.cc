#include "codegen/lang/lexer.h"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "codegen/lang/encoding.h"
#include "codegen/lang/limits.h"

namespace tctune::lang {
namespace {

// Longest first.
constexpr auto kPunctuation = std::to_array<std::string_view>(
    {"min=!", "max=!", "min=", "max=", "<=>", "+=!", "*=!", "<=", ">=", "==", "!=", "&&",
     "||",    "->",    "+=",   "*=",   "(",   ")",   "{",   "}",  "[",  "]",  ",",  ":",
     "?",     "+",     "-",    "*",    "/",   "%",   "!",   "<",  ">",  "="});

std::string describe_stray(std::string_view rest) {
  const Character character = first_character(rest);
  if (rest.starts_with("${") && !leading_name(rest.substr(2)).empty()) {
    return fmt::format(
        "the placeholder '${{{0}}}' was not replaced; write {{{0}}} and give the template constant "
        "'{0}' a value",
        leading_name(rest.substr(2)));
  }
  switch (character.code) {
    case 0:
      return "unexpected character U+0000; save the file as UTF-8";
    case ';':
      return "unexpected ';'; statements need no separator";
    case '^':
      return "unexpected '^'; write a power as pow(x, y)";
    case '&':
    case '|':
      return fmt::format("unexpected '{0}'; there are no bitwise operators, only '{0}{0}'",
                         rest[0]);
    default:
      break;
  }
  const auto code = static_cast<uint32_t>(character.code);
  if (code > ' ' && code < 0x7F) return fmt::format("unexpected '{}'", rest[0]);
  if (code < 0xA0) return fmt::format("unexpected control character U+{:04X}", code);
  return fmt::format("unexpected character '{}' (U+{:04X}); only comments may go beyond ASCII",
                     rest.substr(0, character.bytes), code);
}

Token read_number(const Source& source, int offset) {
  const std::string_view rest = source.code().substr(offset);
  const bool hex = (rest.starts_with("0x") || rest.starts_with("0X")) && rest.size() > 2 &&
                   std::isxdigit(static_cast<uint8_t>(rest[2])) != 0;
  const char* digits = rest.data() + (hex ? 2 : 0);
  const auto format = hex ? std::chars_format::hex : std::chars_format::general;
  double wide = 0;
  const auto [end, status] = std::from_chars(digits, rest.data() + rest.size(), wide, format);
  const std::string_view text = rest.substr(0, end - rest.data());
  const std::string_view after = rest.substr(text.size());
  if (text.ends_with('.') && after.starts_with('.')) {
    source.fail(offset, "a range is written with a colon, as in 'k in 0:2'");
  }
  if (!leading_name(after).empty()) {
    source.fail(offset, fmt::format("'{}{}' is not a number; a number takes no suffix, and a name "
                                    "cannot start with a digit",
                                    text, leading_name(after)));
  }
  if (text.find_first_of(hex ? "." : ".eE") == std::string_view::npos && wide == std::floor(wide)) {
    if (status != std::errc() || wide > std::numeric_limits<int32_t>::max()) {
      source.fail(offset, fmt::format("the integer {} does not fit in int32; write it as a float, "
                                      "or build it from int64(...) factors",
                                      text));
    }
    return {TokenKind::kInteger, offset, text, wide};
  }
  // Read again, since rounding to double first could change the last bit.
  float narrow = 0;
  if (std::from_chars(digits, end, narrow, format).ec != std::errc()) {
    narrow = wide < 1 ? static_cast<float>(wide) : 0;
    if (narrow == 0) {
      source.fail(offset, fmt::format("{} is outside the range of float32, which is the type of "
                                      "every float literal",
                                      text));
    }
  }
  return {TokenKind::kReal, offset, text, narrow};
}

Token read_token(const Source& source, int offset) {
  const std::string_view rest = source.code().substr(offset);
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
    return read_number(source, offset);
  }
  if (rest.starts_with("//") || rest.starts_with("/*")) {
    source.fail(offset, "a comment starts with '#' and ends with its line");
  }
  for (const std::string_view mark : kPunctuation) {
    if (mark[0] == rest[0] && rest.starts_with(mark)) {
      return {TokenKind::kPunctuation, offset, rest.substr(0, mark.size())};
    }
  }
  if (!starts_name(rest[0])) source.fail(offset, describe_stray(rest));
  const std::string_view name = leading_name(rest);
  if (name.size() > kMaxNameLength) {
    source.fail(offset, fmt::format("this name is longer than the limit of {}", kMaxNameLength));
  }
  return {TokenKind::kWord, offset, name};
}

}  // namespace

std::vector<Token> tokenize(const Source& source) {
  const std::string_view code = source.code();
  std::vector<Token> tokens;
  size_t position = 0;
  while ((position = code.find_first_not_of(" \t\n\f\v", position)) != std::string_view::npos) {
    if (code[position] == '#') {
      position = code.find('\n', position);
      continue;
    }
    const auto offset = static_cast<int>(position);
    if (tokens.size() == kMaxTokens) {
      source.fail(offset, fmt::format("the source is past the limit of {} tokens", kMaxTokens));
    }
    tokens.push_back(read_token(source, offset));
    position += tokens.back().text.size();
  }
  tokens.push_back({TokenKind::kEnd, static_cast<int>(code.size())});
  return tokens;
}

}  // namespace tctune::lang
