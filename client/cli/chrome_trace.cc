#include "client/cli/chrome_trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cpp/files.h"
#include "client/cpp/output_folder.h"
#include "proto/error.h"

namespace tctune::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view kOpening = "{\"traceEvents\":[\n";

std::string to_line(const Json& event) {
  return event.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string metadata(const char* kind, int group, int track, const Json& arguments) {
  return to_line(
      {{"ph", "M"}, {"name", kind}, {"pid", group}, {"tid", track}, {"args", arguments}});
}

bool is_replaceable(const fs::path& path) {
  constexpr size_t kEnough = 128;
  const std::string start = client::InputFile(path, path.string()).read(kEnough);
  return start.empty() ||
         (start.starts_with(kOpening) && start.find(R"("name":"tctune)") != std::string::npos);
}

// Whether the file is the folder, is above it, or could be one of the files that go into it.
bool collides(const fs::path& file, const fs::path& folder) {
  std::error_code ignored;
  const fs::path ours = fs::weakly_canonical(fs::absolute(file), ignored);
  const fs::path theirs = fs::weakly_canonical(fs::absolute(folder, ignored), ignored);
  if (std::ranges::mismatch(ours, theirs).in1 == ours.end()) return true;
  const fs::path ending = ours.extension();
  return ours.parent_path() / "" == theirs / "" &&
         (ending == ".npy" || ending == ".h" || ours.stem() == "kernel" ||
          ours.filename() == "manifest.json");
}

}  // namespace

int ChromeTrace::add_group(const std::string& name) {
  ++identifiers_;
  events_.push_back(metadata("process_name", identifiers_, 0, {{"name", name}}));
  events_.push_back(
      metadata("process_sort_index", identifiers_, 0, {{"sort_index", identifiers_}}));
  return identifiers_;
}

ChromeTrace::Track ChromeTrace::add_track(int group, const std::string& name) {
  ++identifiers_;
  events_.push_back(metadata("thread_name", group, identifiers_, {{"name", name}}));
  events_.push_back(
      metadata("thread_sort_index", group, identifiers_, {{"sort_index", identifiers_}}));
  return {group, identifiers_};
}

void ChromeTrace::add_slice(Track track, const std::string& name, double start, double duration,
                            const Details& details) {
  Json arguments = Json::object();
  for (const auto& [key, value] : details) {
    arguments[key] = std::visit([](const auto& detail) { return Json(detail); }, value);
  }
  events_.push_back(to_line({{"ph", "X"},
                             {"name", name},
                             {"pid", track.group},
                             {"tid", track.number},
                             {"ts", start},
                             {"dur", duration},
                             {"args", arguments}}));
}

void ChromeTrace::add_count(int group, const std::string& name, double time, double value) {
  events_.push_back(to_line({{"ph", "C"},
                             {"name", name},
                             {"pid", group},
                             {"tid", 0},
                             {"ts", time},
                             {"args", {{"us", value}}}}));
}

std::string ChromeTrace::to_json() const {
  return fmt::format("{}{}\n]}}\n", kOpening, fmt::join(events_, ",\n"));
}

TraceFile::TraceFile(const Arguments& arguments) : path_(arguments.trace.value_or("")) {
  if (path_ == "-") throw InputError("--trace needs a file, since results go to standard output");
  client::check_file_destination(path_);
  for (const auto& [flag, folder] :
       {std::pair("--out", arguments.out), std::pair("--dump-tensors", arguments.dump_tensors)}) {
    if (!folder || folder->empty() || !collides(path_, *folder)) continue;
    throw InputError(fmt::format("--trace {} is in the way of {}", path_.string(), flag));
  }
  if (fs::exists(path_) && !is_replaceable(path_)) {
    throw InputError(
        fmt::format("--trace would replace {}, which is no trace of tctune's", path_.string()));
  }
}

std::string TraceFile::write(const ChromeTrace& trace) const {
  client::replace_file(path_, [&](const client::ByteSink& sink) { sink(trace.to_json()); });
  return fmt::format("Wrote a trace to {}; ui.perfetto.dev and chrome://tracing open it\n",
                     path_.string());
}

}  // namespace tctune::cli
