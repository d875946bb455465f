#include "client/cli/input_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "client/cli/values.h"
#include "client/cpp/npy.h"

namespace tctune::cli {
namespace {

namespace fs = std::filesystem;

// Not every shell expands the tilde in NAME=~/x.npy.
std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

void add_folder(const std::string& given, const std::vector<std::string>& names,
                InputFiles& files) {
  const fs::path folder = expand_home(given);
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) {
    const bool is_file = error == std::errc::not_a_directory;
    throw InputError(fmt::format("--inputs cannot read the folder '{}': {}{}", given,
                                 error.message(),
                                 is_file ? "; one file goes as --input NAME=FILE.npy" : ""));
  }
  for (const std::string& name : names) {
    // A broken link is an error to report, not a file to pass over.
    const fs::path file = folder / client::npy_file_name(name);
    if (fs::exists(fs::symlink_status(file, error))) files[name] = file;
  }
}

[[noreturn]] void refuse_missing(const std::vector<std::string>& missing,
                                 const std::vector<std::string>& folders) {
  const bool one = missing.size() == 1;
  const std::string name = one ? missing.front() : "NAME";
  const std::string alternative =
      folders.empty() ? fmt::format("--inputs with a folder that holds {}.npy", name)
                      : fmt::format("put {}.npy in {}", name, fmt::join(folders, " or "));
  throw InputError(fmt::format("the {} {} {} missing; {}add --input {}=FILE.npy, or {}",
                               one ? "input" : "inputs", fmt::join(missing, ", "),
                               one ? "is" : "are", one ? "" : "for each, ", name, alternative));
}

}  // namespace

InputFiles find_inputs(const Arguments& arguments, const lang::Signature& signature) {
  std::vector<std::string> names(signature.inputs.size());
  std::ranges::transform(signature.inputs, names.begin(), &lang::Parameter::name);
  InputFiles files;
  for (const std::string& folder : arguments.input_folders) add_folder(folder, names, files);
  for (const auto& [name, file] : parse_assignments("--input", "NAME=FILE.npy", arguments.inputs)) {
    if (std::ranges::find(names, name) == names.end()) {
      throw InputError(fmt::format("{} has no input named {}; {}", signature.name, name,
                                   names.empty()
                                       ? "it has none"
                                       : fmt::format("its inputs are {}", fmt::join(names, ", "))));
    }
    files[name] = expand_home(file);
  }
  std::erase_if(names, [&](const std::string& name) { return !files[name].empty(); });
  if (!names.empty()) refuse_missing(names, arguments.input_folders);
  return files;
}

std::vector<v1::TensorData> read_inputs(const Arguments& arguments,
                                        const lang::Signature& signature, const InputFiles& files) {
  std::vector<v1::TensorData> inputs;
  std::vector<lang::Argument> offered;
  std::string origins;
  for (const lang::Parameter& parameter : signature.inputs) {
    const fs::path& file = files.at(parameter.name);
    const v1::TensorData& input =
        inputs.emplace_back(client::read_npy(file, parameter.name, parameter.type));
    offered.push_back({input.name(), parameter.type, {input.shape().begin(), input.shape().end()}});
    origins += fmt::format("\n  {} is {}, of shape [{}]", input.name(), file.string(),
                           fmt::join(input.shape(), ", "));
  }
  const lang::Sizes stated = parse_sizes(arguments.sizes);
  try {
    lang::infer_sizes(signature, offered, stated);
  } catch (const InputError& error) {
    throw InputError(error.what() + origins);
  }
  return inputs;
}

}  // namespace tctune::cli
