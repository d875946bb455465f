#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "codegen/runtime/driver.h"

namespace tctune::measure::cuda {

// A driver handle with the function that destroys it. Its context must be current at the end.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

// Times work on the GPU's own clock. The work and the events around it are captured into one graph
// and replayed, so the host's delays between launches never fall inside a span.
class Stopwatch {
 public:
  // Queues something on the stream.
  using Work = std::function<void()>;

  // Each replay runs `prepare` outside the time, and then each of `spans` between two events.
  Stopwatch(const runtime::Driver& driver, CUstream stream, const Work& prepare,
            std::span<const Work> spans);

  // Replays until the graph is on the GPU and an idle GPU has raised its clocks.
  void warm_up() const;

  // Replays once, and returns each span's microseconds.
  std::vector<double> sample() const;

 private:
  Owned<CUgraph> capture(const Work& prepare, std::span<const Work> spans) const;
  void replay() const;

  const runtime::Driver& driver_;
  CUstream stream_;
  std::vector<Owned<CUevent>> events_;
  Owned<CUgraphExec> graph_;
};

}  // namespace tctune::measure::cuda
