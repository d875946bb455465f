#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "db/database.h"
#include "tctune/v1/timing.pb.h"

// The search of all that has been tuned, as SearchLibrary in library.proto describes it. It reads
// no trial.
namespace tctune::db {

enum class LibraryOrder : uint8_t { kRecent, kName, kTime, kGain, kRoofline, kTrials };

struct LibraryQuery {
  std::vector<std::string> words;  // with no spaces or control characters
  std::string target;
  v1::TimingKind kind = v1::TIMING_KIND_UNSPECIFIED;
  std::string program_key;
  LibraryOrder order = LibraryOrder::kRecent;
  bool reverse = false;
  int offset = 0;
  int count = 0;
};

struct LibraryPage {
  std::vector<int64_t> rankings;
  int total = 0;
};

LibraryPage search_library(Transaction& transaction, const LibraryQuery& query);

// Those with a trial, in alphabetical order.
std::vector<std::string> library_targets(Transaction& transaction);

}  // namespace tctune::db
