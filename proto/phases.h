#pragma once

#include <string>
#include <vector>

#include "tctune/v1/phase.pb.h"

namespace tctune {

using Phases = std::vector<v1::Phase>;

// Microseconds since 1970.
int64_t wall_clock_us();

// Appends a phase that ends with this object. Phases in one list never overlap, even if the clock
// is set back, so only one timer may be open on a list at a time.
class PhaseTimer {
 public:
  PhaseTimer(Phases& phases, const std::string& name);
  ~PhaseTimer();
  PhaseTimer(const PhaseTimer&) = delete;
  PhaseTimer& operator=(const PhaseTimer&) = delete;

  // Ends the phase, and begins another.
  void next(const std::string& name);

 private:
  void begin(const std::string& name);
  void end();

  Phases& phases_;
};

// Appends the phases that a device has just answered with, after a "wait" since `asked_us`. Its
// clock may differ, so they are moved to end now. With none, all that time is a "check".
void append_evaluation(Phases& phases, const Phases& answered, int64_t asked_us);

// One phase from the start of the first to the end of the last. There must be some.
v1::Phase spanning(const Phases& phases, const std::string& name);

// What a stored trial gains when it wins, and is checked again.
inline constexpr char kFullCheckPhase[] = "full check";

}  // namespace tctune
