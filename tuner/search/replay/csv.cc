#include "tuner/search/replay/csv.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <map>
#include <memory>
#include <set>
#include <system_error>

#include "proto/error.h"

namespace tctune::search {
namespace {

constexpr size_t kMostBytes = size_t{256} << 20;
constexpr size_t kMostQuotedBytes = 40;

using Fields = std::vector<absl::string_view>;

std::string read_text(const std::string& path) {
  const auto failure = [&](std::string_view cause) {
    return InputError(fmt::format("cannot read {}: {}", path, cause));
  };
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw failure(std::generic_category().message(errno));
  std::string text;
  std::array<char, 65536> buffer;
  for (int count = 0; (count = gzread(file.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), count);
    if (text.size() > kMostBytes)
      throw failure(fmt::format("it holds more than {} MiB of text", kMostBytes >> 20));
  }
  const int cause = errno;
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) throw failure(std::generic_category().message(cause));
  if (status != Z_OK) throw failure("its gzip data is damaged or cut short");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

std::string quote(absl::string_view field) {
  return "'" + absl::CHexEscape(field.substr(0, kMostQuotedBytes)) + "'";
}

Fields split_fields(absl::string_view line) {
  Fields fields = absl::StrSplit(line, ',');
  for (absl::string_view& field : fields) {
    field = absl::StripAsciiWhitespace(field);
    if (field.size() >= 2 && field.front() == '"' && field.back() == '"')
      field = field.substr(1, field.size() - 2);
  }
  return fields;
}

std::vector<std::string> parse_header(const Fields& fields) {
  if (fields.back() != "time_ms")
    throw InputError("the last column must be 'time_ms', not " + quote(fields.back()));
  if (fields.size() == 1) throw InputError("no parameter comes before 'time_ms'");
  std::set<absl::string_view> names;
  for (const absl::string_view name : fields) {
    if (name.empty()) throw InputError("a column has no name");
    if (!names.insert(name).second) throw InputError("two columns are named " + quote(name));
  }
  return {fields.begin(), fields.end() - 1};
}

Table::Row parse_row(const Fields& fields, const std::vector<std::string>& parameters) {
  if (fields.size() != parameters.size() + 1) {
    throw InputError(fmt::format("the header has {} fields, but this row has {}",
                                 parameters.size() + 1, fields.size()));
  }
  Table::Row row = {.values = std::vector<int64_t>(parameters.size())};
  for (size_t column = 0; column < parameters.size(); ++column) {
    if (!absl::SimpleAtoi(fields[column], &row.values[column])) {
      throw InputError(fmt::format("{} must be a 64-bit integer, not {}", quote(parameters[column]),
                                   quote(fields[column])));
    }
  }
  if (fields.back().empty()) return row;
  double time = 0;
  if (!absl::SimpleAtod(fields.back(), &time) || !std::isfinite(time) || time <= 0)
    throw InputError("'time_ms' must be empty or a number above zero, not " + quote(fields.back()));
  row.time = time;
  return row;
}

}  // namespace

Table read_table(const std::string& path) {
  const std::string text = read_text(path);
  Table table;
  std::map<std::vector<int64_t>, size_t> lines;
  size_t number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    try {
      if (table.parameters.empty()) {
        table.parameters = parse_header(split_fields(line));
        continue;
      }
      table.rows.push_back(parse_row(split_fields(line), table.parameters));
      const auto [first, is_new] = lines.emplace(table.rows.back().values, number);
      if (!is_new) throw InputError(fmt::format("it has the values of line {}", first->second));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}:{}: {}", path, number, error.what()));
    }
  }
  if (table.rows.empty()) throw InputError(path + " has no rows");
  return table;
}

}  // namespace tctune::search
