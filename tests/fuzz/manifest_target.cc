// Three pieces of code judge a manifest: the runtime's reader, the client's, and the validator that
// a server applies to a bundle from anyone.

#include <algorithm>
#include <cmath>
#include <optional>

#include "client/cpp/bundle_folder.h"
#include "client/cpp/json_text.h"
#include "codegen/runtime/error.h"
#include "codegen/runtime/plan.h"
#include "proto/error.h"
#include "proto/readable_json.h"
#include "tests/fuzz/targets.h"
#include "tuner/measure/manifest.h"

namespace tctune::fuzz {
namespace {

constexpr std::string_view kUsualPtx =
    ".entry scale(.param .u64 x, .param .u64 y, .param .u32 n, .param .f32 gain) {}\n"
    ".entry fill(.param .u64 y, .param .b64 value) .maxntid 128 {}\n";

std::optional<runtime::Plan> read_as_runtime(std::string_view text) {
  try {
    return runtime::parse_plan(text);
  } catch (const runtime::BundleError&) {
    return std::nullopt;
  }
}

std::optional<v1::Manifest> read_as_client(std::string_view text) {
  static const std::filesystem::path folder =
      write_scratch_file("kernel.ptx", kUsualPtx).parent_path();
  write_scratch_file("manifest.json", text);
  try {
    return client::read_bundle(folder).manifest();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// With none of the client's checks.
std::optional<v1::Manifest> read_as_message(std::string_view text) {
  try {
    v1::Manifest manifest;
    client::parse_edited_json(text, "manifest", manifest);
    return manifest;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool passes_validator(const v1::Manifest& manifest, std::string_view ptx) {
  v1::Bundle bundle;
  *bundle.mutable_manifest() = manifest;
  bundle.set_ptx(std::string(ptx));
  v1::Target target;
  target.set_shared_bytes_per_block(99 << 10);
  try {
    measure::validate_bundle(bundle, target);
  } catch (const InputError&) {
    return false;
  }
  measure::fill_defaults(*bundle.mutable_manifest());
  require(measure::count_blocks(bundle.manifest()) > 0, "a valid manifest launches a block");
  for (const v1::PlanTensor& tensor : bundle.manifest().tensors()) {
    require(measure::bytes_of(tensor) > 0, "a valid tensor has bytes");
  }
  return true;
}

bool same(const runtime::Argument& argument, const v1::Argument& other, const runtime::Plan& plan) {
  if (const auto* tensor = std::get_if<runtime::TensorIndex>(&argument)) {
    return other.has_tensor() && plan.tensors[tensor->value].name == other.tensor();
  }
  if (const auto* real = std::get_if<float>(&argument)) {
    return other.has_float32() &&
           (*real == other.float32() || (std::isnan(*real) && std::isnan(other.float32())));
  }
  if (other.has_int32()) return argument == runtime::Argument(other.int32());
  return other.has_int64() && argument == runtime::Argument(int64_t{other.int64()});
}

// Otherwise what was checked is not what is launched.
void check_readers_agree(const runtime::Plan& plan, const v1::Manifest& manifest) {
  const auto same_tensor = [](const runtime::Tensor& tensor, const v1::PlanTensor& other) {
    return tensor.name == other.name() && tensor.dtype == other.dtype() &&
           std::ranges::equal(tensor.shape, other.shape());
  };
  const auto same_argument = [&](const runtime::Argument& argument, const v1::Argument& other) {
    return same(argument, other, plan);
  };
  const auto same_launch = [&](const runtime::Launch& launch, const v1::Launch& other) {
    return launch.kernel == other.kernel() && std::ranges::equal(launch.grid, other.grid()) &&
           std::ranges::equal(launch.block, other.block()) &&
           launch.dynamic_shared_bytes == other.dynamic_shared_bytes() &&
           std::ranges::equal(launch.arguments, other.args(), same_argument);
  };
  require(std::ranges::equal(plan.tensors, manifest.tensors(), same_tensor),
          "the runtime and the client read the same tensors");
  require(std::ranges::equal(plan.launches, manifest.launches(), same_launch),
          "the runtime and the client read the same launches");
}

void check_rewriting(const v1::Manifest& manifest) {
  const std::string text = to_readable_json(manifest);
  const std::optional<v1::Manifest> again = read_as_client(text);
  require(again && to_readable_json(*again) == text, "a manifest is read as it was written");
}

}  // namespace

bool exercise_manifest(std::string_view input) {
  const auto [text, ptx] = split_input(input);
  const std::optional<runtime::Plan> plan = read_as_runtime(text);
  const std::optional<v1::Manifest> manifest = read_as_client(text);
  if (plan && manifest) check_readers_agree(*plan, *manifest);
  if (manifest) check_rewriting(*manifest);
  const std::optional<v1::Manifest> sent = manifest ? manifest : read_as_message(text);
  return sent && passes_validator(*sent, ptx.empty() ? kUsualPtx : ptx) && plan && manifest;
}

}  // namespace tctune::fuzz
