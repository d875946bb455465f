#include "tuner/measure/cuda/stopwatch.h"

#include <chrono>

namespace tctune::measure::cuda {
namespace {

constexpr std::chrono::milliseconds kWarmUpTime{25};
constexpr int kMostWarmUps = 1000;

}  // namespace

Stopwatch::Stopwatch(const runtime::Driver& driver, CUstream stream, const Work& prepare,
                     std::span<const Work> spans)
    : driver_(driver), stream_(stream), graph_(nullptr, driver.graph_exec_destroy) {
  while (events_.size() <= spans.size()) {
    CUevent event = nullptr;
    driver.check(driver.event_create(&event, CU_EVENT_DEFAULT), "creating an event");
    events_.emplace_back(event, driver.event_destroy);
  }
  const Owned<CUgraph> captured = capture(prepare, spans);
  CUgraphExec graph = nullptr;
  driver.check(driver.graph_instantiate(&graph, captured.get(), 0), "building a graph");
  graph_.reset(graph);
}

Owned<CUgraph> Stopwatch::capture(const Work& prepare, std::span<const Work> spans) const {
  // An ordinary record would become an edge of the graph, and hold no time.
  const auto record = [&](size_t index) {
    driver_.check(driver_.event_record(events_[index].get(), stream_, CU_EVENT_RECORD_EXTERNAL),
                  "recording an event");
  };
  driver_.check(driver_.stream_begin_capture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                "starting a capture");
  CUgraph graph = nullptr;
  try {
    prepare();
    record(0);
    for (size_t index = 0; index < spans.size(); ++index) {
      spans[index]();
      record(index + 1);
    }
  } catch (...) {
    // A stream that is left capturing would refuse the next candidate.
    if (driver_.stream_end_capture(stream_, &graph) == CUDA_SUCCESS) driver_.graph_destroy(graph);
    throw;
  }
  driver_.check(driver_.stream_end_capture(stream_, &graph), "ending a capture");
  return {graph, driver_.graph_destroy};
}

void Stopwatch::replay() const {
  driver_.check(driver_.graph_launch(graph_.get(), stream_), "replaying the launches");
  driver_.check(driver_.stream_synchronize(stream_), "running the kernels");
}

void Stopwatch::warm_up() const {
  const auto end = std::chrono::steady_clock::now() + kWarmUpTime;
  int count = 0;
  do {
    replay();
  } while (++count < kMostWarmUps && std::chrono::steady_clock::now() < end);
}

std::vector<double> Stopwatch::sample() const {
  replay();
  std::vector<double> times;
  for (size_t index = 1; index < events_.size(); ++index) {
    float milliseconds = 0;
    driver_.check(
        driver_.event_elapsed_time(&milliseconds, events_[index - 1].get(), events_[index].get()),
        "reading the events");
    times.push_back(1e3 * milliseconds);
  }
  return times;
}

}  // namespace tctune::measure::cuda
