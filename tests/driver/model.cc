#include "tests/driver/model.h"

#include <cmath>

#include "codegen/target.h"
#include "tuner/emulator/estimate.h"

namespace tctune::stand_in {
namespace {

constexpr int kBusBits = 4000;

std::map<CUdevice_attribute, int> attributes_of(const v1::Target& target) {
  const int capability = target.compute_capability();
  const double memory_kilohertz = target.memory_gigabytes_per_second() * 1e6 * 8 / (2 * kBusBits);
  return {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, target.multiprocessors()},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, target.clock_mhz() * 1000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, static_cast<int>(std::lround(memory_kilohertz))},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, kBusBits},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, target.l2_bytes()},
      {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
       target.float32_lanes() / target.float64_lanes()},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 2147483647},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, target.threads_per_multiprocessor()},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, target.blocks_per_multiprocessor()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, target.shared_bytes_per_block()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
       target.shared_bytes_per_multiprocessor()},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, capability >= 80 ? 1024 : 0},
  };
}

}  // namespace

Model model_of(const std::string& target) {
  const v1::Target& known = codegen::find_target(target);
  return {.name = known.model() + " (emulated)",
          .compute_capability = known.compute_capability(),
          .bytes_per_us = known.memory_gigabytes_per_second() * 1e3,
          .attributes = attributes_of(known),
          .estimate_us = [&known](const emulator::Statistics& statistics) {
            return emulator::estimate(statistics, {}, known).time_us();
          }};
}

}  // namespace tctune::stand_in
