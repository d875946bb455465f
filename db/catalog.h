#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "db/database.h"
#include "db/roofline.h"
#include "tctune/v1/problem.pb.h"

// What lists of the whole database show. None of it reads a trial's record.
namespace tctune::db {

struct CatalogEntry {
  int64_t id = 0;
  std::string key;
  std::string program_key;
  std::string name;
  v1::Problem first_sent;
  int64_t flops = 0;
  int64_t min_bytes = 0;
  Arithmetic arithmetic = Arithmetic::kFloat32;
};

// The newest problem below an id that has a trial, and whose name holds `search` in any case.
std::optional<CatalogEntry> problem_below(Transaction& transaction, int64_t id,
                                          std::string_view search);
// Throws NotFoundError.
CatalogEntry problem_with_key(Transaction& transaction, std::string_view key);

struct Summary {
  int trials = 0;
  int results = 0;
  double best_us = 0;  // these two are 0 if there is no such result
  double default_us = 0;
  int64_t last_used = 0;
};

Summary summary_of(Transaction& transaction, int64_t ranking);

// 0 if there is no such job.
int64_t ranking_of_job(Transaction& transaction, int64_t job);

// The first `count` of a job's own trials after one. A job that was resumed on another kind of
// device gives only those of the kind that it has now.
std::vector<int64_t> comparable_trials_of_job(Transaction& transaction, int64_t job,
                                              int64_t after_trial, int count);

}  // namespace tctune::db
