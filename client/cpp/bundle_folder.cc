#include "client/cpp/bundle_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "client/cpp/files.h"
#include "client/cpp/json_text.h"
#include "client/cpp/output_folder.h"
#include "proto/error.h"
#include "proto/readable_json.h"
#include "proto/scalar_type.h"

namespace tctune::client {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "manifest.json";
constexpr const char* kSource = "kernel.cu";
constexpr const char* kPtx = "kernel.ptx";
constexpr const char* kCubin = "kernel.cubin";

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void check_format(int64_t format) {
  if (format > kBundleFormat) {
    throw InputError(fmt::format(
        "it has format {}, and this tctune reads formats up to {}; upgrade tctune to use it",
        format, kBundleFormat));
  }
  if (format < 1) throw InputError("it needs \"format\": 1");
}

void check_tensor(const v1::PlanTensor& tensor) {
  if (tensor.name().empty()) throw InputError("a tensor has no \"name\"");
  if (tensor.role() != "input" && tensor.role() != "output" && tensor.role() != "scratch") {
    throw InputError(fmt::format("the role of {} is '{}'; it must be input, output or scratch",
                                 tensor.name(), tensor.role()));
  }
  if (!parse_dtype(tensor.dtype())) {
    throw InputError(fmt::format("the dtype of {} is '{}'; it must be a NumPy name such as float32",
                                 tensor.name(), tensor.dtype()));
  }
  if (std::ranges::any_of(tensor.shape(), [](int32_t extent) { return extent < 1; })) {
    throw InputError(fmt::format("the shape of {} has a dimension below 1", tensor.name()));
  }
}

void check_launch(const v1::Launch& launch, const std::set<std::string>& tensors) {
  if (launch.kernel().empty()) throw InputError("a launch has no \"kernel\"");
  for (const v1::Argument& argument : launch.args()) {
    if (argument.value_case() == v1::Argument::VALUE_NOT_SET) {
      throw InputError(fmt::format("an argument of {} is none of tensor, int32, int64 and float32",
                                   launch.kernel()));
    }
    if (argument.has_tensor() && !tensors.contains(argument.tensor())) {
      throw InputError(fmt::format("{} is passed the tensor '{}', which \"tensors\" does not list",
                                   launch.kernel(), argument.tensor()));
    }
  }
}

void check_manifest(const v1::Manifest& manifest) {
  check_format(manifest.format());
  if (manifest.arch().empty()) throw InputError("it needs an \"arch\", such as \"sm_90\"");
  if (manifest.tensors().empty()) throw InputError("it lists no \"tensors\"");
  if (manifest.launches().empty()) throw InputError("it lists no \"launches\"");
  std::set<std::string> names;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    check_tensor(tensor);
    if (!names.insert(tensor.name()).second) {
      throw InputError(fmt::format("two tensors are named {}", tensor.name()));
    }
  }
  for (const v1::Launch& launch : manifest.launches()) check_launch(launch, names);
}

v1::Manifest read_manifest(const fs::path& path) {
  const std::string text = read_text(path);
  v1::Manifest manifest;
  // A later format may give its fields other types, so only its number is read.
  const int64_t format = peek_integer(text, "format").value_or(0);
  if (format <= kBundleFormat) {
    parse_edited_json(text, path.string(), manifest, UnknownFields::kIgnore);
  }
  try {
    if (format > kBundleFormat) check_format(format);
    check_manifest(manifest);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
  return manifest;
}

// Damaged bundles count, so that fetching again repairs one.
bool holds_bundle(const fs::path& folder) {
  if (is_present(folder / kManifest) && is_present(folder / kSource) && is_present(folder / kPtx) &&
      is_present(folder / kCubin)) {
    return true;
  }
  try {
    read_manifest(folder / kManifest);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

v1::Bundle read_bundle(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) {
    throw InputError(fmt::format("{} is not a bundle: {}", folder.string(),
                                 is_present(folder) ? "a bundle is a folder" : "no such folder"));
  }
  if (!is_present(folder / kManifest)) {
    throw InputError(fmt::format("{} is not a bundle: it has no {}", folder.string(), kManifest));
  }
  v1::Bundle bundle;
  *bundle.mutable_manifest() = read_manifest(folder / kManifest);
  if (is_present(folder / kSource)) {
    bundle.set_source(read_text(folder / kSource));
    if (bundle.source().empty()) throw InputError((folder / kSource).string() + " is empty");
  }
  if (is_present(folder / kPtx)) bundle.set_ptx(read_text(folder / kPtx));
  if (is_present(folder / kCubin)) bundle.set_cubin(read_bytes(folder / kCubin));
  if (bundle.source().empty() && bundle.ptx().empty()) {
    throw InputError(fmt::format("the bundle {} has no code: it needs {} or {}", folder.string(),
                                 kSource, kPtx));
  }
  return bundle;
}

void check_bundle_folder(const fs::path& folder) {
  const std::vector<std::string> names = {kManifest, kSource, kPtx, kCubin};
  check_output_folder(folder, names);
  const auto taken = std::ranges::find_if(
      names, [&](const std::string& name) { return is_present(folder / name); });
  if (taken != names.end() && !holds_bundle(folder)) {
    throw InputError(fmt::format(
        "cannot write to {}: its {} is not part of a bundle and would be lost; move it or choose "
        "another folder",
        folder.string(), *taken));
  }
}

void write_bundle(const v1::Bundle& bundle, const fs::path& folder) {
  check_bundle_folder(folder);
  std::vector<OutputFile> files;
  std::vector<std::string> stale;
  const auto add = [&](const char* name, const std::string& contents) {
    if (contents.empty()) {
      stale.emplace_back(name);
    } else {
      files.push_back({name, {contents}});
    }
  };
  const std::string manifest = to_readable_json(bundle.manifest());
  add(kSource, bundle.source());
  add(kPtx, bundle.ptx());
  add(kCubin, bundle.cubin());
  add(kManifest, manifest);  // last, because it is what makes the folder a bundle
  write_files(folder, files, stale);
}

}  // namespace tctune::client
