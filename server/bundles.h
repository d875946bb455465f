#pragma once

#include <stop_token>

#include "codegen/lang/program.h"
#include "db/trials.h"
#include "server/workshop.h"

// Where bundles come from outside a search. All have canonical names.
namespace tctune::server {

struct CompiledBundle {
  v1::Bundle bundle;
  bool cached = false;
};

// Generates one mapping, and compiles it unless the database has the binary for that source. Throws
// InputError, before it opens the database, for options that cannot be used.
CompiledBundle compile_mapping(Workshop& workshop, const lang::Program& program,
                               const v1::Target& target, const v1::Options& options,
                               const std::stop_token& stop);

// A result, and what the same transaction held for it.
struct FoundResult {
  db::StoredTrial stored;
  v1::Target target;
  std::optional<v1::Bundle> kept;
};

FoundResult gather_result(db::Transaction& transaction, db::StoredTrial stored);

// The result's bundle, with its timing and check. One that was not kept is made again, and is
// NotFoundError if this release and NVRTC no longer give the binary that was checked.
v1::Bundle bundle_of_result(Workshop& workshop, const lang::Program& program, FoundResult found,
                            const std::stop_token& stop);

}  // namespace tctune::server
