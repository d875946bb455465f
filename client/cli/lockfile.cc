#include "client/cli/lockfile.h"

#include <fmt/core.h>

#include <set>

#include "client/cli/kernel_list.h"
#include "client/cpp/files.h"
#include "client/cpp/json_text.h"
#include "client/cpp/output_folder.h"
#include "proto/digest.h"
#include "proto/error.h"
#include "proto/readable_json.h"

namespace tctune::cli {
namespace {

namespace fs = std::filesystem;

void check_kernel(const v1::LockedKernel& kernel) {
  if (!is_kernel_name(kernel.name())) {
    throw InputError(fmt::format("'{}' cannot be a kernel's name", kernel.name()));
  }
  const v1::Recipe& recipe = kernel.recipe();
  for (const std::string& hash :
       {kernel.program_sha256(), kernel.manifest_sha256(), recipe.key(), recipe.artifact(),
        recipe.source_sha256(), recipe.ptx_sha256(), recipe.cubin_sha256(), recipe.plan_sha256()}) {
    if (hash.size() != 64 || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
      throw InputError(fmt::format("a hash of {} is missing or damaged", kernel.name()));
    }
  }
}

void check_lockfile(const v1::Lockfile& lockfile) {
  if (lockfile.format() < 1 || lockfile.kernels().empty()) {
    throw InputError(R"(it is not a lockfile of tctune, which has "format" and "kernels")");
  }
  std::set<std::string> names;
  for (const v1::LockedKernel& kernel : lockfile.kernels()) {
    check_kernel(kernel);
    if (!names.insert(kernel.name()).second) {
      throw InputError(fmt::format("two kernels are named {}", kernel.name()));
    }
  }
}

std::string hash_of_manifest(const v1::Bundle& bundle) {
  return sha256_hex(to_readable_json(bundle.manifest()));
}

}  // namespace

fs::path lockfile_of(const fs::path& list) { return fs::path(list).replace_extension(".lock"); }

v1::Lockfile read_lockfile(const fs::path& path) {
  const std::string text = read_text_with_line_feeds(path);
  if (text.find("\n<<<<<<< ") != std::string::npos) {
    throw InputError(fmt::format(
        "{} has a merge conflict; take either side, and then run `tctune tune` on its list",
        path.string()));
  }
  // A later format may give its fields other types, so only its number is read.
  if (const int64_t format = client::peek_integer(text, "format").value_or(0);
      format > kLockfileFormat) {
    throw InputError(
        fmt::format("{} has format {}, and this tctune reads formats up to {}; upgrade tctune",
                    path.string(), format, kLockfileFormat));
  }
  v1::Lockfile lockfile;
  client::parse_edited_json(text, path.string(), lockfile, UnknownFields::kIgnore);
  try {
    check_lockfile(lockfile);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
  return lockfile;
}

void write_lockfile(const v1::Lockfile& lockfile, const fs::path& path) {
  const std::string text = to_readable_json(lockfile);
  if (fs::exists(path) && read_text_with_line_feeds(path) == text) return;
  client::replace_file(path, [&](const client::ByteSink& write) { write(text); });
}

v1::LockedKernel locked_kernel(const std::string& name, const v1::StartJobRequest& request,
                               const v1::Recipe& recipe, const v1::Bundle& bundle) {
  v1::LockedKernel kernel;
  kernel.set_name(name);
  *kernel.mutable_request() = request;
  kernel.mutable_request()->mutable_problem()->clear_source();
  kernel.set_program_sha256(sha256_hex(request.problem().source()));
  kernel.set_manifest_sha256(hash_of_manifest(bundle));
  *kernel.mutable_recipe() = recipe;
  return kernel;
}

std::optional<std::string> find_differing_file(const v1::LockedKernel& kernel,
                                               const v1::Bundle& bundle) {
  const v1::Recipe& recipe = kernel.recipe();
  if (sha256_hex(bundle.source()) != recipe.source_sha256()) return "kernel.cu";
  if (sha256_hex(bundle.ptx()) != recipe.ptx_sha256()) return "kernel.ptx";
  if (sha256_hex(bundle.cubin()) != recipe.cubin_sha256()) return "kernel.cubin";
  if (hash_of_manifest(bundle) != kernel.manifest_sha256()) return "manifest.json";
  return std::nullopt;
}

}  // namespace tctune::cli
