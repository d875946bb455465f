#include "client/cli/dump_folder.h"

#include <fmt/core.h>

#include <set>
#include <sstream>

#include "client/cli/format.h"
#include "client/cpp/files.h"
#include "client/cpp/npy.h"
#include "client/cpp/npy_file.h"

namespace tctune::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kListName[] = ".tctune-dump";

std::set<std::string> read_list(const fs::path& path) {
  std::set<std::string> names;
  if (!fs::exists(path)) return names;
  std::istringstream lines(client::read_bytes(path));
  for (std::string name; std::getline(lines, name);) names.insert(name);
  return names;
}

}  // namespace

DumpFolder::DumpFolder(fs::path folder, const std::vector<std::string>& tensors,
                       const InputFiles& inputs)
    : folder_(std::move(folder)) {
  client::check_npy_folder(folder_, tensors);
  if (!fs::exists(folder_)) return;
  const auto refuse = [&](const std::string& content) {
    throw InputError(fmt::format("--dump-tensors needs a folder of its own, but {} holds {}",
                                 folder_.string(), content));
  };
  for (const auto& [name, file] : inputs) {
    std::error_code ignored;
    if (fs::equivalent(fs::canonical(file, ignored).parent_path(), folder_, ignored)) {
      refuse("the input " + name);
    }
  }
  const std::set<std::string> listed = read_list(folder_ / kListName);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (entry.path().extension() != ".npy") continue;
    const std::string& name = earlier_.emplace_back(entry.path().filename());
    if (!listed.contains(name)) refuse(name + ", which no dump wrote");
  }
}

std::string DumpFolder::write(const v1::RunResponse& response) const {
  std::deque<std::string> storage;
  std::vector<client::OutputFile> files;
  std::string list;
  std::vector<std::string> stale = earlier_;
  for (const auto* tensors : {&response.intermediates(), &response.outputs()}) {
    for (const v1::TensorData& tensor : *tensors) {
      const std::string& name = files.emplace_back(client::npy_file(tensor, storage)).name;
      list.append(name).append("\n");
      std::erase(stale, name);
    }
  }
  files.push_back({kListName, {list}});
  client::write_files(folder_, files, stale);
  return fmt::format("Dumped {} and {} to {}\n",
                     plural(response.intermediates_size(), "intermediate"),
                     plural(response.outputs_size(), "output"), folder_.string());
}

}  // namespace tctune::cli
