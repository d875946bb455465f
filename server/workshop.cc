#include "server/workshop.h"

#include "codegen/generate.h"
#include "codegen/lang/front_end.h"

namespace tctune::server {

Workshop::Workshop(std::filesystem::path database, std::shared_ptr<compile::Compiler> compiler,
                   DeviceOpener open_device)
    : database_path_(std::move(database)),
      compiler_(std::move(compiler)),
      devices_(std::move(open_device)) {}

db::Database& Workshop::database() {
  const std::lock_guard lock(database_mutex_);
  return database_ ? *database_ : database_.emplace(database_path_);
}

db::Database* Workshop::existing_database() {
  if (const std::lock_guard lock(database_mutex_); database_) return &*database_;
  std::error_code error;
  const bool missing = !std::filesystem::exists(database_path_, error) && !error;
  return missing ? nullptr : &database();
}

v1::Versions built_versions() {
  v1::Versions versions;
  versions.set_tctune(TCTUNE_VERSION);
  versions.set_generator(codegen::kGeneratorVersion);
  versions.set_canonical_form(lang::kCanonicalFormVersion);
  return versions;
}

}  // namespace tctune::server
