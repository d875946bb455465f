#include "client/cli/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "proto/error.h"

namespace tctune::cli {
namespace {

std::string trimmed(std::string_view text) {
  std::string result(text);
  absl::StripAsciiWhitespace(&result);
  return result;
}

bool is_name(std::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text.front()) &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

bool is_assignment(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && is_name(word.substr(0, equals));
}

// Whether words[next] belongs to a list of sizes that so far ends in `text`.
bool continues_sizes(std::string_view text, const std::vector<std::string>& words, size_t next) {
  const std::string& word = words[next];
  if (word.starts_with("--")) return false;
  if (text.ends_with('=') || word.starts_with('=') || word.starts_with(',')) return true;
  const bool equals_follows = next + 1 < words.size() && words[next + 1].starts_with('=');
  return (is_assignment(word) && !word.ends_with(".tc")) || (is_name(word) && equals_follows);
}

uint64_t parse_whole_number(std::string_view what, std::string_view text, uint64_t least,
                            uint64_t most) {
  const std::string number = trimmed(text);
  const char* begin = number.data() + (number.starts_with('+') || number.starts_with('-') ? 1 : 0);
  const char* end = number.data() + number.size();
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(begin, end, value);
  if (error == std::errc::invalid_argument || stop != end) {
    throw InputError(fmt::format("{} must be a whole number, not '{}'", what, number));
  }
  if (number.starts_with('-') || (error == std::errc() && value < least)) {
    throw InputError(fmt::format("{} must be {}, not {}", what,
                                 least == 0 ? "zero or more" : "positive", number));
  }
  if (error != std::errc() || value > most) {
    throw InputError(fmt::format("{} is too large: {} is above {}", what, number, most));
  }
  return value;
}

// Spaces around an equals sign go, and any others separate, as commas do.
std::vector<std::string> split_sizes(const std::string& text) {
  std::string tight;
  for (const absl::string_view side : absl::StrSplit(text, '=')) {
    tight += std::string(absl::StripAsciiWhitespace(side)) + '=';
  }
  tight.pop_back();
  return absl::StrSplit(tight, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
}

absl::Duration parse_duration(std::string_view flag, std::string_view text) {
  std::string span = absl::StrReplaceAll(absl::AsciiStrToLower(trimmed(text)), {{"seconds", "s"},
                                                                                {"second", "s"},
                                                                                {"sec", "s"},
                                                                                {"minutes", "m"},
                                                                                {"minute", "m"},
                                                                                {"min", "m"},
                                                                                {"hours", "h"},
                                                                                {"hour", "h"},
                                                                                {"days", "d"},
                                                                                {"day", "d"}});
  span = absl::StrReplaceAll(span, {{" s", "s"}, {" m", "m"}, {" h", "h"}, {" d", "d"}});
  span = absl::StrReplaceAll(span, {{"m ", "m"}, {"h ", "h"}, {"d ", "d"}});
  if (span.find_first_not_of("+-.0123456789") == std::string::npos) span += 's';
  // Abseil's largest unit is the hour.
  absl::Duration days;
  if (const size_t end = span.find_first_not_of("+-.0123456789");
      span[end] == 'd' && absl::ParseDuration(span.substr(0, end) + "h", &days)) {
    span = end + 1 == span.size() ? "0" : span.substr(end + 1);
  }
  absl::Duration rest;
  if (!absl::ParseDuration(span, &rest) || 24 * days + rest == absl::InfiniteDuration()) {
    throw InputError(
        fmt::format("{} must be a span such as 90, 60s, 2m or 1h, not '{}'", flag, text));
  }
  return 24 * days + rest;
}

}  // namespace

std::vector<std::string> regroup_assignments(const std::vector<std::string>& words) {
  std::vector<std::string> result;
  for (size_t next = 0; next < words.size();) {
    const std::string& word = words[next++];
    result.push_back(word);
    const std::string flag = word.substr(0, word.find('='));
    if (flag != "--size" && flag != "--input" && flag != "--const" && flag != "--bind") continue;
    if (word == flag && next < words.size()) result.push_back(words[next++]);
    for (; next < words.size(); ++next) {
      if (flag == "--size" && continues_sizes(result.back(), words, next)) {
        result.back() += " " + words[next];
      } else if (is_assignment(words[next]) && !words[next].ends_with(".tc")) {
        result.insert(result.end(), {flag, words[next]});
      } else {
        break;
      }
    }
  }
  return result;
}

std::map<std::string, int64_t> parse_sizes(const std::vector<std::string>& texts,
                                           std::string_view flag) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& text : texts) {
    for (const std::string& item : split_sizes(text)) {
      if (!is_assignment(item)) {
        throw InputError(fmt::format(
            "{0} {1}: '{2}' is not NAME=VALUE; write it as in {0} M=1024,K=32", flag, text, item));
      }
      const size_t equals = item.find('=');
      const std::string name = item.substr(0, equals);
      const int64_t value = parse_whole_number("the size " + name, item.substr(equals + 1), 1,
                                               std::numeric_limits<int32_t>::max());
      if (const int64_t earlier = sizes.emplace(name, value).first->second; earlier != value) {
        throw InputError(
            fmt::format("the size {} is given as both {} and {}", name, earlier, value));
      }
    }
  }
  return sizes;
}

std::map<std::string, std::string> parse_assignments(std::string_view flag, std::string_view form,
                                                     const std::vector<std::string>& texts) {
  std::map<std::string, std::string> values;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    const std::string name = trimmed(text.substr(0, equals));
    if (equals == std::string::npos || name.empty()) {
      throw InputError(fmt::format("{} takes {}, not '{}'", flag, form, text));
    }
    const std::string value = text.substr(equals + 1);
    if (const std::string& earlier = values.emplace(name, value).first->second; earlier != value) {
      throw InputError(
          fmt::format("{} {} is given as both '{}' and '{}'", flag, name, earlier, value));
    }
  }
  return values;
}

int32_t parse_count(std::string_view flag, std::string_view text) {
  return parse_whole_number(flag, text, 1, std::numeric_limits<int32_t>::max());
}

int64_t parse_id(std::string_view flag, std::string_view text) {
  return parse_whole_number(flag, text, 1, std::numeric_limits<int64_t>::max());
}

uint64_t parse_seed(std::string_view text, std::string_view flag) {
  return parse_whole_number(flag, text, 0, std::numeric_limits<uint64_t>::max());
}

int64_t parse_amount(std::string_view flag, std::string_view text, int64_t most) {
  return static_cast<int64_t>(parse_whole_number(flag, text, 0, most));
}

double parse_seconds(std::string_view text, std::string_view flag) {
  const absl::Duration duration = parse_duration(flag, text);
  if (duration <= absl::ZeroDuration()) {
    throw InputError(fmt::format("{} must be positive, not {}", flag, text));
  }
  return absl::ToDoubleSeconds(duration);
}

std::chrono::milliseconds parse_span(std::string_view flag, std::string_view text) {
  const absl::Duration duration = parse_duration(flag, text);
  if (duration < absl::ZeroDuration()) {
    throw InputError(fmt::format("{} must be zero or more, not {}", flag, text));
  }
  // Clocks count nanoseconds in 64 bits, and a span is added to them.
  if (duration > absl::Hours(24 * 36500)) {
    throw InputError(fmt::format("{} is too large: {} is above 100 years", flag, text));
  }
  return absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
}

int64_t parse_bytes(std::string_view flag, std::string_view text) {
  const std::string amount = absl::AsciiStrToLower(trimmed(text));
  if (amount.find_first_not_of("+-0123456789") == std::string::npos) {
    return parse_amount(flag, amount);
  }
  // A bare M or G is left out, since programs disagree on it.
  static const std::map<std::string, double> kUnits = {
      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},     {"tb", 1e12},
      {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}, {"ki", 0x1p10},
      {"mi", 0x1p20},  {"gi", 0x1p30},  {"ti", 0x1p40}};
  const size_t split = std::min(amount.find_first_not_of(".0123456789"), amount.size());
  const auto unit = kUnits.find(trimmed(amount.substr(split)));
  double count = 0;
  if (unit == kUnits.end() || !absl::SimpleAtod(amount.substr(0, split), &count)) {
    throw InputError(
        fmt::format("{} must be a size such as 4096, 64MiB or 2GB, not '{}'", flag, text));
  }
  const double bytes = std::round(count * unit->second);
  if (bytes >= 0x1p63) throw InputError(fmt::format("{} is too large: {}", flag, text));
  // Zero would lift a limit.
  if (bytes == 0 && count > 0) throw InputError(fmt::format("{} is under a byte: {}", flag, text));
  return static_cast<int64_t>(bytes);
}

bool parse_switch(std::string_view flag, std::string_view text) {
  return parse_choice(flag, text, {"true", "false", "1", "0", "yes", "no", "on", "off"}) % 2 == 0;
}

size_t parse_choice(std::string_view flag, std::string_view text,
                    const std::vector<std::string_view>& choices) {
  const auto choice = std::ranges::find(choices, absl::AsciiStrToLower(trimmed(text)));
  if (choice == choices.end()) {
    throw InputError(
        fmt::format("{} must be one of {}, not '{}'", flag, fmt::join(choices, ", "), text));
  }
  return choice - choices.begin();
}

}  // namespace tctune::cli
