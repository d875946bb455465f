#include "codegen/lang/encoding.h"

#include <algorithm>
#include <array>
#include <string>

#include "codegen/lang/front_end.h"

namespace tctune::lang {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr char32_t kReplacement = 0xFFFD;

bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

void append_utf8(char32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80 >> following) | (code >> (6 * following)));
  for (int shift = 6 * (following - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(0x80 | ((code >> shift) & 0x3F));
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit_at = [&](size_t position) -> char32_t {
    if (position + 1 >= bytes.size()) return kReplacement;
    const auto first = static_cast<uint8_t>(bytes[position]);
    const auto second = static_cast<uint8_t>(bytes[position + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t position = 0; position < bytes.size(); position += 2) {
    char32_t code = unit_at(position);
    const char32_t next = unit_at(position + 2);
    if ((code & 0xFC00) == 0xD800 && (next & 0xFC00) == 0xDC00) {
      code = 0x10000 + ((code & 0x3FF) << 10) + (next & 0x3FF);
      position += 2;
    }
    append_utf8(is_surrogate(code) ? kReplacement : code, text);
  }
  return text;
}

std::string from_utf8_or_latin1(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Character character = first_character(bytes);
    append_utf8(character.bytes > 0 ? character.code : static_cast<uint8_t>(bytes[0]), text);
    bytes.remove_prefix(std::max(character.bytes, 1));
  }
  return text;
}

struct Twins {
  std::u32string_view codes;
  std::string_view ascii;
};

constexpr std::array<Twins, 10> kTwins = {{
    {U"\u00AD\u200B\u200C\u200D\u2060\uFEFF", ""},
    {U"\u00A0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u202F\u205F\u3000",
     " "},
    {U"\u2010\u2011\u2012\u2013\u2014\u2212", "-"},
    {U"\u00B7\u00D7\u2217\u22C5", "*"},
    {U"\u00F7\u2044\u2215", "/"},
    {U"\u2236", ":"},
    {U"\u2264", "<="},
    {U"\u2265", ">="},
    {U"\u2260", "!="},
    {U"\u2192", "->"},
}};

// The full-width forms are these, in the same order.
constexpr char32_t kFirstFullWidth = 0xFF01;
constexpr auto kPrintable = [] {
  std::array<char, '~' - ' '> letters{};
  for (size_t index = 0; index < letters.size(); ++index) {
    letters[index] = static_cast<char>('!' + index);
  }
  return letters;
}();

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const int bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < static_cast<size_t>(bytes)) return {};
  char32_t code = lead & (0x7F >> bytes);
  for (int position = 1; position < bytes; ++position) {
    if ((text[position] & 0xC0) != 0x80) return {};
    code = code << 6 | (text[position] & 0x3F);
  }
  const bool overlong = (bytes == 3 && code < 0x800) || (bytes == 4 && code < 0x10000);
  if (overlong || is_surrogate(code) || code > 0x10FFFF) return {};
  return {code, bytes};
}

std::optional<std::string_view> ascii_twin(char32_t code) {
  if (code >= kFirstFullWidth && code < kFirstFullWidth + kPrintable.size()) {
    return std::string_view(&kPrintable[code - kFirstFullWidth], 1);
  }
  for (const Twins& twins : kTwins) {
    if (twins.codes.find(code) != std::u32string_view::npos) return twins.ascii;
  }
  return std::nullopt;
}

std::string_view leading_name(std::string_view text) {
  if (text.empty() || !starts_name(text[0])) return {};
  return text.substr(0, std::ranges::find_if_not(text, continues_name) - text.begin());
}

std::string decode_source(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  const std::string text = big_endian || bytes.starts_with("\xFF\xFE")
                               ? from_utf16(bytes, big_endian)
                               : from_utf8_or_latin1(bytes);
  std::string_view rest = text;
  while (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  return std::string(rest);
}

}  // namespace tctune::lang
