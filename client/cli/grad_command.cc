#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/requests.h"
#include "client/cli/service.h"
#include "client/cpp/output_folder.h"
#include "proto/error.h"

namespace tctune::cli {
namespace {

// Commas and spaces both separate names.
void add_inputs(const std::string& list, v1::DifferentiateRequest& request) {
  std::string spaced = as_utf8(list);
  std::ranges::replace(spaced, ',', ' ');
  const int before = request.wrt_size();
  std::istringstream words(spaced);
  for (std::string name; words >> name;) request.add_wrt(name);
  if (request.wrt_size() == before) throw InputError("--wrt takes the names of inputs, as in A,B");
}

void check_destination(const std::string& path, const std::string& program) {
  std::error_code ignored;
  if (std::filesystem::equivalent(path, program, ignored)) {
    throw InputError(fmt::format("--out would replace the program '{}' with its gradient", path));
  }
  client::check_file_destination(path);
}

}  // namespace

ExitStatus grad(const Arguments& arguments) {
  v1::DifferentiateRequest request;
  *request.mutable_problem() = problem_of(arguments);
  for (const std::string& list : arguments.wrt) add_inputs(list, request);
  request.set_save(arguments.save);
  const std::string path = arguments.out.value_or("-");
  if (path != "-") check_destination(path, arguments.path);

  const Service service(arguments);
  const v1::DifferentiateResponse response = service->differentiate(request, service.stop());
  print_warnings(response.warnings());
  std::string text = response.source();
  if (path != "-") {
    client::replace_file(path, [&](const client::ByteSink& write) { write(response.source()); });
    text = fmt::format("Wrote {}{}{} to {}\n", response.forward_name(),
                       arguments.save ? " and " : "", response.name(), path);
  }
  print_result(arguments, response, text);
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
