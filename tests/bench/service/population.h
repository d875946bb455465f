#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "tctune/v1/problem.pb.h"

// Databases as months of tuning would leave them, made in minutes.
namespace tctune::bench {

inline constexpr int kTrialsPerProblem = 100;

// One of three programs, at sizes that no other number has.
v1::Problem numbered_problem(int number);

// A database of the first `problems` in `folder`, which is made only if it is missing. Each has a
// finished job and copies of real trials, one in ten of them failed, and keeps one real bundle.
std::filesystem::path populated_database(const std::filesystem::path& folder, int problems);

struct LongJob {
  int64_t id = 0;
  std::string key;
};

// Makes a new database with some of everything that the dashboard shows. Each problem has 12 trials
// on h100, every fourth also has made-up measurements on a100, and every eighth stale ones too. The
// first problem's job on h100 has `trials` instead. Only the first 30 problems keep a bundle.
LongJob fill_library(const std::filesystem::path& path, int problems, int trials);

}  // namespace tctune::bench
