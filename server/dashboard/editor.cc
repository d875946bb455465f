#include "server/dashboard/editor.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/struct.pb.h>

#include <algorithm>

#include "codegen/lang/front_end.h"
#include "proto/json.h"
#include "server/dashboard/embedded.h"
#include "server/inspect.h"

namespace tctune::server {
namespace {

using google::protobuf::Value;

// Takes apart "file:line:column: error: message", which an excerpt follows on further lines.
v1::Diagnostic diagnostic_of(absl::string_view text, const v1::Problem& problem) {
  const std::string file =
      problem.filename().empty() ? "<source>" : lang::decode_source(problem.filename());
  v1::Diagnostic diagnostic;
  if (absl::ConsumePrefix(&text, file + ":")) {
    const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits(':', 3));
    int line = 0;
    int column = 0;
    if (parts.size() == 4 && absl::SimpleAtoi(parts[0], &line) &&
        absl::SimpleAtoi(parts[1], &column)) {
      diagnostic.set_line(line);
      diagnostic.set_column(column);
      text = parts[3].substr(0, parts[3].find('\n'));
    }
  }
  diagnostic.set_message(std::string(absl::StripPrefix(text, " ")));
  return diagnostic;
}

void inspect_as_far_as_possible(Workshop& workshop, const v1::Problem& problem,
                                v1::DiagnoseResponse& response) {
  v1::InspectRequest request;
  *request.mutable_problem() = problem;
  auto& sizes = *request.mutable_problem()->mutable_sizes();
  sizes.clear();
  for (const std::string& name : lang::signature_of(problem).sizes) {
    response.add_size_names(name);
    if (problem.sizes().contains(name)) sizes[name] = problem.sizes().at(name);
  }
  request.set_signature_only(true);
  *response.mutable_inspection() = inspect_program(workshop, request);
  if (std::ssize(sizes) < response.size_names_size()) return;
  request.set_signature_only(false);
  *response.mutable_inspection() = inspect_program(workshop, request);
}

const Value& member(const Value& object, const std::string& name) {
  return object.struct_value().fields().at(name);
}

void copy_sizes(const Value& workload, google::protobuf::Map<std::string, int64_t>& sizes) {
  for (const auto& [name, value] : member(workload, "sizes").struct_value().fields()) {
    sizes[name] = static_cast<int64_t>(value.number_value());
  }
}

std::string_view example_file(const std::string& name) {
  const std::span<const EmbeddedFile> files = embedded_examples();
  const auto file = std::ranges::find(files, name, &EmbeddedFile::name);
  if (file == files.end()) throw std::logic_error(name + " is not among the examples");
  return file->contents;
}

}  // namespace

v1::DiagnoseResponse diagnose(Workshop& workshop, const v1::DiagnoseRequest& request) {
  v1::DiagnoseResponse response;
  try {
    inspect_as_far_as_possible(workshop, request.problem(), response);
  } catch (const InputError& error) {
    *response.mutable_error() = diagnostic_of(error.what(), request.problem());
  }
  for (const std::string& warning : response.inspection().warnings()) {
    *response.add_warnings() = diagnostic_of(warning, request.problem());
  }
  return response;
}

v1::ListExamplesResponse list_examples() {
  Value suite;
  parse_json(example_file("suite.json"), "suite.json", suite);
  v1::ListExamplesResponse response;
  for (const Value& workload : suite.list_value().values()) {
    v1::Example& example = *response.add_examples();
    example.set_name(member(workload, "name").string_value());
    v1::Problem& problem = *example.mutable_problem();
    problem.set_filename(example.name() + ".tc");
    problem.set_source(std::string(example_file(problem.filename())));
    copy_sizes(member(workload, "bench").list_value().values(0), *problem.mutable_sizes());
    copy_sizes(member(workload, "check"), *example.mutable_small_sizes());
  }
  auto& examples = *response.mutable_examples();
  std::sort(examples.begin(), examples.end(),
            [](const auto& left, const auto& right) { return left.name() < right.name(); });
  return response;
}

}  // namespace tctune::server
