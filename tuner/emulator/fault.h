#pragma once

#include <stdexcept>
#include <string>

namespace tctune::emulator {

enum class FaultKind {
  kMalformedPtx,
  kUnknownInstruction,  // or a feature of PTX that the emulator lacks
  kInvalidLaunch,       // no such kernel, a bad grid or block, or the wrong parameter size
  kOutOfBounds,
  kMisaligned,
  kReadOnlyWrite,
  kUnwrittenRead,  // of shared memory
  kRace,           // in shared memory
  kBarrier,        // a barrier or a warp-wide instruction is misused, or deadlocks
  kBudgetExceeded,
  kTrap,  // a trap instruction or a failed device-side assert
};

// What is wrong with a module or a launch. A message from a running kernel names the block, the
// thread, the PTX line and the tensor or shared array.
class Fault : public std::runtime_error {
 public:
  Fault(FaultKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  FaultKind kind() const { return kind_; }

 private:
  FaultKind kind_;
};

}  // namespace tctune::emulator
