#include "tuner/debug/listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "codegen/lang/front_end.h"
#include "codegen/lang/parser.h"

namespace tctune::debug {
namespace {

constexpr int kNone = -1;

std::vector<std::string> names_of(const lang::syntax::Definition& definition) {
  std::map<std::string, int> writes;
  for (const auto& statement : definition.statements) ++writes[statement.target.text];
  std::map<std::string, int> so_far;
  std::vector<std::string> names;
  names.reserve(definition.statements.size());
  for (const auto& statement : definition.statements) {
    const std::string& name = statement.target.text;
    const int version = ++so_far[name];
    names.push_back(version == writes[name] ? name : fmt::format("{}.{}", name, version));
  }
  return names;
}

// Up to the end of the code or of the definition.
std::string on_one_line(std::string_view code) {
  std::string text;
  bool in_comment = false;
  for (const char character : code) {
    in_comment = character == '#' || (in_comment && character != '\n');
    if (in_comment) continue;
    if (character == '}') break;
    if (std::isspace(static_cast<unsigned char>(character)) == 0) {
      text += character;
    } else if (!text.ends_with(' ')) {
      text += ' ';
    }
  }
  if (text.ends_with(' ')) text.pop_back();
  return text;
}

// The canonical source gives the same program, and has each statement on a line of its own.
std::vector<int> find_writers(const lang::Program& program) {
  constexpr int kFirstLine = 2;
  lang::Sizes sizes;
  for (const lang::Size& size : program.sizes) {
    sizes.emplace(fmt::format("S{}", sizes.size()), size.value);
  }
  const lang::Program canonical = lang::analyze(program.canonical_source, sizes);
  std::vector<int> writers(program.tensors.size(), kNone);
  for (const lang::Statement& statement : canonical.statements) {
    writers.at(statement.tensor) = statement.line - kFirstLine;
  }
  return writers;
}

void note_reads(const lang::Node& node, std::vector<int>& tensors) {
  if (node.operation == lang::Operation::kRead) tensors.push_back(static_cast<int>(node.integer));
  for (const lang::Expression& operand : node.operands) note_reads(*operand, tensors);
}

}  // namespace

std::vector<std::string> version_names(const v1::Problem& problem) {
  const lang::PlainProblem plain = lang::to_plain(problem);
  const lang::Source source(plain.filename, plain.source, plain.constants);
  return names_of(lang::parse_definition(source, plain.definition));
}

Listing::Listing(const v1::Problem& problem, const lang::Program& program)
    : program_(program), writers_(find_writers(program)) {
  const lang::PlainProblem plain = lang::to_plain(problem);
  const lang::Source source(plain.filename, plain.source, plain.constants);
  const lang::syntax::Definition definition = lang::parse_definition(source, plain.definition);
  names_ = names_of(definition);
  const auto& written = definition.statements;
  for (size_t position = 0; position < written.size(); ++position) {
    const int start = written[position].target.offset;
    const size_t end =
        position + 1 < written.size() ? written[position + 1].target.offset : source.code().size();
    v1::SourceStatement& statement = statements_.emplace_back();
    statement.set_filename(source.filename());
    statement.set_line(source.line_of(start));
    statement.set_text(on_one_line(source.code().substr(start, end - start)));
  }
  results_.assign(written.size(), kNone);
  for (const lang::Statement& statement : program.statements) {
    results_.at(writers_[statement.tensor]) = statement.tensor;
  }
}

const std::string& Listing::name_of(int tensor) const {
  return writers_[tensor] == kNone ? program_.tensors[tensor].name : names_[writers_[tensor]];
}

const v1::SourceStatement& Listing::statement_of(int tensor) const {
  return statements_.at(writers_[tensor]);
}

bool Listing::is_result(int tensor) const {
  return writers_[tensor] == kNone || results_[writers_[tensor]] == tensor;
}

std::vector<v1::SourceStatement> Listing::unused_statements() const {
  std::vector<v1::SourceStatement> unused;
  for (size_t position = 0; position < statements_.size(); ++position) {
    if (results_[position] == kNone) unused.push_back(statements_[position]);
  }
  return unused;
}

std::vector<std::vector<v1::SourceStatement>> Listing::statements_by_launch(
    const std::vector<std::vector<codegen::LaunchResult>>& results) const {
  std::vector<std::vector<int>> reads(program_.tensors.size());
  for (const lang::Statement& statement : program_.statements) {
    note_reads(*statement.value, reads[statement.tensor]);
  }
  std::map<int, int> stored_parts;  // of the tensors that earlier launches have written
  std::vector<std::vector<v1::SourceStatement>> launches;
  for (const std::vector<codegen::LaunchResult>& written : results) {
    // A launch computes what it writes, and whatever that reads and is not yet in memory.
    std::vector<int> pending(written.size());
    std::ranges::transform(written, pending.begin(), &codegen::LaunchResult::tensor);
    std::set<int> seen;
    std::set<int> computed;
    while (!pending.empty()) {
      const int tensor = pending.back();
      pending.pop_back();
      const int parts = stored_parts[tensor];
      if (writers_[tensor] == kNone || parts == 1 || !seen.insert(tensor).second) continue;
      computed.insert(writers_[tensor]);
      if (parts == 0) pending.insert(pending.end(), reads[tensor].begin(), reads[tensor].end());
    }
    for (const codegen::LaunchResult& result : written) stored_parts[result.tensor] = result.parts;
    std::vector<v1::SourceStatement>& statements = launches.emplace_back();
    statements.reserve(computed.size());
    for (const int position : computed) statements.push_back(statements_[position]);
  }
  return launches;
}

}  // namespace tctune::debug
