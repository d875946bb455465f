#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tctune::lang {

// The text of one request, and what there is to say about places in it. An offset is a position in
// code(), and messages trace it back to what the user wrote.
class Source {
 public:
  // Decodes the bytes, expands the template constants and replaces look-alike characters.
  Source(std::string_view filename, std::string_view bytes,
         const std::map<std::string, std::string>& constants);

  const std::string& filename() const { return filename_; }
  std::string_view code() const { return code_; }
  int line_of(int offset) const;

  // Throws a SourceError.
  [[noreturn]] void fail(int offset, std::string_view message) const;
  // Keeps the first warning of each wording at each place.
  void warn(int offset, std::string_view message);
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void expand(const std::map<std::string, std::string>& constants);
  size_t expand_brace(size_t position, const std::map<std::string, std::string>& constants);
  void append(std::string_view text, size_t origin, bool verbatim);
  [[noreturn]] void fail_in_text(size_t position, std::string_view message) const;
  int line_at(size_t position) const;
  int column_at(size_t position) const;
  std::string describe(size_t position, std::string_view severity, std::string_view message) const;

  std::string filename_;
  std::string text_;  // as written, in UTF-8 and with plain line feeds
  std::vector<size_t> line_starts_;
  std::string code_;
  std::vector<int> origins_;  // for each offset and the end, its position in text_
  std::vector<std::string> warnings_;
  std::set<std::pair<int, std::string>> warned_;
};

// "; did you mean 'x'?" if one of the candidates is a likely spelling of `name`, else nothing.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

// Such as "'a', 'b' and 'c'". A long list is cut short.
std::string quoted_list(std::span<const std::string> names);

// Such as "1 subscript" and "2 subscripts".
std::string counted(size_t count, std::string_view noun);

}  // namespace tctune::lang
