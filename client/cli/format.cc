#include "client/cli/format.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace tctune::cli {

std::string format_count(int64_t count) {
  std::string text = std::to_string(count);
  const int64_t first_digit = count < 0 ? 1 : 0;
  for (int64_t place = std::ssize(text) - 3; place > first_digit; place -= 3) {
    text.insert(place, 1, ',');
  }
  return text;
}

std::string format_figure(double value) {
  if (value >= 99.95 && value < 1e18) return format_count(std::llround(value));
  return value == 0 ? "0" : fmt::format("{:#.3g}", value);
}

std::string format_microseconds(double microseconds) {
  if (microseconds < 999.5) return format_figure(microseconds) + " us";
  if (microseconds < 999.5e3) return format_figure(microseconds / 1e3) + " ms";
  return format_figure(microseconds / 1e6) + " s";
}

std::string format_elapsed(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{} {}", format_figure(value), kUnits.at(unit));
}

std::string format_bounds(const Extents& bounds) {
  std::vector<int32_t> whole(bounds.begin(), bounds.end());
  whole.resize(3, 1);
  return fmt::format("{}", fmt::join(whole, "x"));
}

std::string format_tensor_type(std::string_view dtype, const Extents& shape) {
  return fmt::format("{}[{}]", dtype, fmt::join(shape, ", "));
}

std::string plural(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string enum_word(const std::string& name, std::string_view prefix) {
  return name.starts_with(prefix) ? absl::AsciiStrToLower(name.substr(prefix.size())) : "unknown";
}

void Table::add_row(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }

std::string Table::to_string() const {
  std::vector<size_t> widths(alignments_.size());
  for (const auto& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), row[column].size());
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += (alignments_[column] == '<' ? row[column] + padding : padding + row[column]) + "  ";
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + "\n";
  }
  return text;
}

}  // namespace tctune::cli
