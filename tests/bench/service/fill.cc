// Makes a large library of made-up times, as population.h describes, and prints its long job.
#include <fmt/core.h>

#include <cstdlib>
#include <string_view>

#include "tests/bench/service/population.h"

int main(int argc, char** argv) {
  if (argc != 6 || std::string_view(argv[2]) != "--problems" || std::atoi(argv[3]) < 1 ||
      std::string_view(argv[4]) != "--trials" || std::atoi(argv[5]) < 1) {
    fmt::print(stderr, "usage: tctune-fill DATABASE --problems N --trials N\n");
    return 2;
  }
  try {
    const tctune::bench::LongJob job =
        tctune::bench::fill_library(argv[1], std::atoi(argv[3]), std::atoi(argv[5]));
    fmt::print("{{\"job\": \"{}\", \"key\": \"{}\"}}\n", job.id, job.key);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
