#include "tuner/emulator/occupancy.h"

#include <fmt/format.h>

#include <algorithm>

#include "proto/error.h"
#include "tuner/emulator/ptx/type.h"

namespace tctune::emulator {

Occupancy find_occupancy(int64_t threads, int registers, int64_t shared_bytes,
                         const v1::Target& target) {
  const int warps = round_up(threads, 32) / 32;
  // Each of an SM's four schedulers has 16384 registers, and gives them out 256 at a time.
  const int register_warps = 4 * (16384 / round_up(std::max(registers, 1) * 32, 256));
  const bool reserves = target.compute_capability() >= 80;
  const int64_t shared =
      reserves ? round_up(shared_bytes + 1024, 128) : round_up(shared_bytes, 256);
  const int shared_blocks =
      shared_bytes > target.shared_bytes_per_block()
          ? 0
          : target.shared_bytes_per_multiprocessor() / std::max<int64_t>(shared, 1);
  const std::array<Occupancy, 4> limits = {{
      {.blocks = target.threads_per_multiprocessor() / 32 / warps, .limit = "the threads of an SM"},
      {.blocks = target.blocks_per_multiprocessor(), .limit = "small blocks"},
      {.blocks = register_warps / warps, .limit = "registers"},
      {.blocks = shared_blocks, .limit = "shared memory"},
  }};
  Occupancy result = std::ranges::min(limits, {}, &Occupancy::blocks);
  if (result.blocks == 0) {
    throw InfeasibleError(fmt::format(
        "a block of {} threads, with {} registers each and {} bytes of shared memory, does not fit "
        "on {}: limited by {}",
        threads, registers, shared_bytes, target.name(), result.limit));
  }
  result.share = 32.0 * warps * result.blocks / target.threads_per_multiprocessor();
  return result;
}

}  // namespace tctune::emulator
