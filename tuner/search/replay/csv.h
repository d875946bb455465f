#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tctune::search {

// Every legal combination of a kernel's parameters, with its time.
struct Table {
  struct Row {
    std::vector<int64_t> values;  // for each parameter
    std::optional<double> time;   // nothing if it failed
  };

  std::vector<std::string> parameters;
  std::vector<Row> rows;  // at least one, and no two with the same values
};

// Reads a CSV file, gzipped or not, with a column of integers for each parameter and then
// `time_ms`. Throws InputError, naming the file, the line and the cause.
Table read_table(const std::string& path);

}  // namespace tctune::search
