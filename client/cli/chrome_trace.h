#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "client/cli/arguments.h"

namespace tctune::cli {

// A timeline in Chrome's Trace Event Format, which Perfetto reads too. Times are in microseconds.
class ChromeTrace {
 public:
  // The viewers call a group a process, and a track in it a thread.
  struct Track {
    int group = 0;
    int number = 0;
  };
  using Details = std::vector<std::pair<std::string, std::variant<std::string, double>>>;

  // The first group's name should start with "tctune", by which TraceFile knows its own.
  int add_group(const std::string& name);
  Track add_track(int group, const std::string& name);

  // On one track, slices must nest or not overlap, and an outer one comes before those in it.
  void add_slice(Track track, const std::string& name, double start, double duration,
                 const Details& details = {});
  void add_count(int group, const std::string& name, double time, double value);

  std::string to_json() const;

 private:
  std::vector<std::string> events_;
  int identifiers_ = 0;
};

// The file of --trace.
class TraceFile {
 public:
  // Throws InputError if it cannot be written, if it is where the command writes something else, or
  // if it exists and is no trace of tctune's.
  explicit TraceFile(const Arguments& arguments);

  // Returns a line for people.
  std::string write(const ChromeTrace& trace) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tctune::cli
