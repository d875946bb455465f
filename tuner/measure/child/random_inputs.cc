#include "tuner/measure/child/random_inputs.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>

#include "tuner/measure/layout.h"
#include "tuner/measure/manifest.h"
#include "tuner/measure/work.h"
#include "tuner/reference/inputs.h"

namespace tctune::measure {
namespace {

// Whether the program's inputs are, in order, those of the manifest.
bool has_same_inputs(const lang::Program& program, const v1::Manifest& manifest) {
  size_t position = 0;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    if (!is_input(tensor)) continue;
    if (position == program.tensors.size()) return false;
    const lang::Tensor& input = program.tensors[position++];
    if (input.role != lang::Role::kInput || input.type != type_of(tensor) ||
        !std::ranges::equal(input.shape, tensor.shape())) {
      return false;
    }
  }
  return true;
}

// The shortest dimension of any other tensor, or less if the type cannot hold that.
uint64_t index_range(const v1::Manifest& manifest, const v1::PlanTensor& indices) {
  constexpr uint64_t kNone = std::numeric_limits<uint64_t>::max();
  uint64_t range = kNone;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    if (&tensor == &indices) continue;
    for (int32_t extent : tensor.shape()) range = std::min<uint64_t>(range, extent);
  }
  if (range == kNone) return 1;
  return std::min(range, uint64_t{1} << (8 * byte_size(type_of(indices)) - 1));
}

template <typename Draw>
void fill_with(std::span<std::byte> bytes, size_t size, Draw draw) {
  for (size_t at = 0; at < bytes.size(); at += size) {
    const auto value = draw();
    std::memcpy(&bytes[at], &value, std::min(size, sizeof value));
  }
}

void fill_blindly(const v1::Manifest& manifest, const v1::PlanTensor& tensor, uint32_t seed,
                  std::span<std::byte> bytes) {
  std::mt19937 random(seed);
  const auto real = [&] { return static_cast<int32_t>(random()) * 0x1p-31F; };
  const ScalarType type = type_of(tensor);
  const size_t size = byte_size(type);
  switch (type) {
    case ScalarType::kFloat16:
      return fill_with(bytes, size, [&] { return to_float16(real()); });
    case ScalarType::kBFloat16:
      return fill_with(bytes, size, [&] { return to_bfloat16(real()); });
    case ScalarType::kFloat32:
      return fill_with(bytes, size, real);
    case ScalarType::kFloat64:
      return fill_with(bytes, size, [&] { return double{real()}; });
    default:
      const uint64_t range = type == ScalarType::kBool ? 2 : index_range(manifest, tensor);
      return fill_with(bytes, size, [&] { return random() * range >> 32; });
  }
}

}  // namespace

std::vector<process::Mapping> make_random_tensors(const v1::Manifest& manifest) {
  Layout::of_arguments(manifest);  // refuses what cannot fit
  std::optional<lang::Program> program = program_of(manifest);
  if (program && !has_same_inputs(*program, manifest)) program.reset();
  std::optional<reference::InputGenerator> generator;
  if (program) generator.emplace(*program);
  std::vector<process::Mapping> tensors;
  int inputs = 0;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    const std::span<std::byte> bytes = tensors.emplace_back(bytes_of(tensor)).bytes();
    if (!is_input(tensor)) continue;
    if (generator) {
      generator->fill(inputs, reference::Pass::kRandom, /*seed=*/1, bytes);
    } else {
      fill_blindly(manifest, tensor, inputs, bytes);
    }
    ++inputs;
  }
  return tensors;
}

}  // namespace tctune::measure
