#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "db/rankings.h"
#include "tctune/v1/bundle.pb.h"

// The bundles that lockfiles name. A lock needs no trial, and nothing removes one.
namespace tctune::db {

struct StoredCopy {
  v1::Bundle bundle;     // under canonical names
  bool trusted = false;  // false for one that an import brought, which must never be run
};

// A SHA-256 over all of a stored manifest that follows from its program, target and options.
std::string digest_of_plan(v1::Manifest manifest);

// Returns false if the same code and plan were already locked, and trusted as much.
bool add_lock(Transaction& transaction, const Problem& problem, const StoredCopy& copy);

// The locked and the kept bundles of a problem that have one CUDA source.
std::vector<StoredCopy> copies_of_source(Transaction& transaction, std::string_view problem_key,
                                         std::string_view source_hash);

// Whether a source ranks for the target under any conditions, or is locked. A lock needs no trial,
// since its kernel may have passed in another database.
bool is_proven(Transaction& transaction, std::string_view problem_key, std::string_view target,
               std::string_view source_hash);

// Whether a check in any ranking of the problem has found a binary wrong or faulting.
bool is_refuted(Transaction& transaction, std::string_view problem_key,
                std::string_view source_hash, const Toolchain& toolchain);

}  // namespace tctune::db
