#pragma once

#include <vector>

#include "tuner/emulator/program.h"

namespace tctune::emulator {

struct WarpLatency {
  double cycles = 0;
  double round_trips = 0;
  double barriers = 0;
};

// Follows the basic blocks that one warp runs, and works out how long it would take alone on an
// SM. Between loop ends, barriers and real branches ptxas is taken to order instructions as well
// as their dependences allow; across them it moves nothing, but loads stay in flight.
class Timeline {
 public:
  explicit Timeline(const Kernel& kernel);

  void run(uint32_t block);
  WarpLatency result() const;

 private:
  // A moment in cycles: if global loads took no time, and if they took a typical latency.
  using Time [[gnu::vector_size(16)]] = double;

  void issue(const Instruction& instruction, const Dataflow& flow);
  bool ends_region(uint32_t index) const;
  void close_region();

  const Kernel& kernel_;
  std::vector<Time> ready_;  // for each register row
  Time region_start_{};
  Time last_issue_{};
  double region_work_ = 0;
  Time last_store_{};
  Time open_copies_{};
  std::vector<Time> copy_groups_;
  double barriers_ = 0;
};

}  // namespace tctune::emulator
