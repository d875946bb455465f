#include "codegen/target.h"

#include <fmt/format.h>

#include <cctype>

#include "proto/error.h"

namespace tctune::codegen {
namespace {

// What a compute capability fixes for each SM.
struct Architecture {
  int compute_capability;
  int float32_lanes;
  int float64_lanes;
  int shared_kibibytes;
  int block_shared_kibibytes;
  int threads;
  int blocks;
};

constexpr Architecture kTuring = {75, 64, 2, 64, 64, 1024, 16};
constexpr Architecture kAmpereDatacenter = {80, 64, 32, 164, 163, 2048, 32};
constexpr Architecture kAmpere = {86, 128, 2, 100, 99, 1536, 16};
constexpr Architecture kAda = {89, 128, 2, 100, 99, 1536, 24};
constexpr Architecture kHopper = {90, 128, 64, 228, 227, 2048, 32};

struct Card {
  const char* name;
  const char* model;
  Architecture architecture;
  int multiprocessors;
  int clock_mhz;
  int tensor_lanes;  // GeForce cards run float32 sums at half rate
  double gigabytes_per_second;
  double l2_mebibytes;
};

constexpr Card kCards[] = {
    {"h100", "NVIDIA H100 SXM", kHopper, 132, 1980, 1892, 3350, 50},
    {"h200", "NVIDIA H200", kHopper, 132, 1980, 1892, 4800, 60},
    {"a100", "NVIDIA A100 80GB", kAmpereDatacenter, 108, 1410, 1024, 2039, 40},
    {"a10", "NVIDIA A10", kAmpere, 72, 1695, 512, 600, 6},
    {"a4000", "NVIDIA RTX A4000", kAmpere, 48, 1560, 512, 448, 4},
    {"l4", "NVIDIA L4", kAda, 58, 2040, 512, 300, 48},
    {"t4", "Tesla T4", kTuring, 40, 1590, 512, 320, 4},
    {"rtx4090", "NVIDIA GeForce RTX 4090", kAda, 128, 2520, 256, 1008, 72},
    {"rtx3090", "NVIDIA GeForce RTX 3090", kAmpere, 82, 1695, 256, 936, 6},
    {"rtx3060laptop", "NVIDIA GeForce RTX 3060 Laptop GPU", kAmpere, 30, 1703, 256, 336, 3},
    {"rtx2080ti", "NVIDIA GeForce RTX 2080 Ti", kTuring, 68, 1545, 256, 616, 5.5},
    {"titanrtx", "NVIDIA TITAN RTX", kTuring, 72, 1770, 512, 672, 6},
};

v1::Target describe(const Card& card) {
  v1::Target target;
  target.set_name(card.name);
  target.set_model(card.model);
  target.set_compute_capability(card.architecture.compute_capability);
  target.set_multiprocessors(card.multiprocessors);
  target.set_clock_mhz(card.clock_mhz);
  target.set_float32_lanes(card.architecture.float32_lanes);
  target.set_float64_lanes(card.architecture.float64_lanes);
  target.set_tensor_lanes(card.tensor_lanes);
  target.set_memory_gigabytes_per_second(card.gigabytes_per_second);
  target.set_l2_bytes(static_cast<int>(card.l2_mebibytes * 1024 * 1024));
  target.set_shared_bytes_per_multiprocessor(card.architecture.shared_kibibytes * 1024);
  target.set_shared_bytes_per_block(card.architecture.block_shared_kibibytes * 1024);
  target.set_threads_per_multiprocessor(card.architecture.threads);
  target.set_blocks_per_multiprocessor(card.architecture.blocks);
  return target;
}

}  // namespace

const std::vector<v1::Target>& known_targets() {
  static const std::vector<v1::Target> targets = [] {
    std::vector<v1::Target> described;
    for (const Card& card : kCards) described.push_back(describe(card));
    return described;
  }();
  return targets;
}

const v1::Target& find_target(std::string_view name) {
  std::string wanted;
  for (const unsigned char letter : name) {
    if (letter != ' ' && letter != '-' && letter != '_') wanted += std::tolower(letter);
  }
  std::vector<std::string_view> names;
  for (const v1::Target& target : known_targets()) {
    if (target.name() == wanted) return target;
    names.push_back(target.name());
  }
  throw InputError(
      fmt::format("unknown target '{}'; the targets are {}", name, fmt::join(names, ", ")));
}

std::string architecture_of(const v1::Target& target) {
  return fmt::format("sm_{}", target.compute_capability());
}

}  // namespace tctune::codegen
