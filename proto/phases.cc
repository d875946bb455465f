#include "proto/phases.h"

#include <algorithm>
#include <chrono>

namespace tctune {
namespace {

int64_t end_of(const Phases& phases) {
  return phases.empty() ? 0 : phases.back().start_us() + phases.back().duration_us();
}

void append(Phases& phases, const std::string& name, int64_t start_us, int64_t end_us) {
  start_us = std::max(start_us, end_of(phases));
  v1::Phase& phase = phases.emplace_back();
  phase.set_name(name);
  phase.set_start_us(start_us);
  phase.set_duration_us(std::max<int64_t>(end_us - start_us, 0));
}

}  // namespace

int64_t wall_clock_us() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

PhaseTimer::PhaseTimer(Phases& phases, const std::string& name) : phases_(phases) { begin(name); }

PhaseTimer::~PhaseTimer() { end(); }

void PhaseTimer::next(const std::string& name) {
  end();
  begin(name);
}

void PhaseTimer::begin(const std::string& name) { append(phases_, name, wall_clock_us(), 0); }

void PhaseTimer::end() {
  v1::Phase& phase = phases_.back();
  phase.set_duration_us(std::max<int64_t>(wall_clock_us() - phase.start_us(), 0));
}

void append_evaluation(Phases& phases, const Phases& answered, int64_t asked_us) {
  const int64_t now = wall_clock_us();
  if (answered.empty()) return append(phases, "check", asked_us, now);
  const int64_t shift = now - end_of(answered);
  append(phases, "wait", asked_us, answered.front().start_us() + shift);
  for (const v1::Phase& phase : answered) {
    const int64_t start_us = phase.start_us() + shift;
    append(phases, phase.name(), start_us, start_us + phase.duration_us());
  }
}

v1::Phase spanning(const Phases& phases, const std::string& name) {
  Phases whole;
  append(whole, name, phases.front().start_us(), end_of(phases));
  return whole.front();
}

}  // namespace tctune
