#include "tuner/search/pipeline.h"

#include <algorithm>

#include "codegen/lang/front_end.h"
#include "codegen/schedule/mapping_space.h"
#include "proto/digest.h"

namespace tctune::search {

Candidate generate_candidate(const Mappings& mappings, const Point& point) {
  Candidate candidate = {.point = point};
  Trial& trial = candidate.trial;
  trial.options = codegen::to_options(point);
  try {
    const PhaseTimer timer(trial.phases, "generate");
    codegen::Generated generated = mappings.generate(trial.options);
    generated.manifest.mutable_versions()->set_generator(codegen::kGeneratorVersion);
    generated.manifest.mutable_versions()->set_canonical_form(lang::kCanonicalFormVersion);
    trial.source_hash = sha256_hex(generated.source);
    trial.bundle.set_source(std::move(generated.source));
    *trial.bundle.mutable_manifest() = std::move(generated.manifest);
    candidate.results = std::move(generated.results);
  } catch (const InputError& error) {
    trial.outcome = v1::OUTCOME_INFEASIBLE;
    trial.reason = error.what();
  }
  return candidate;
}

bool Judge::compile(Candidate& candidate, const std::stop_token& stop) const {
  Trial& trial = candidate.trial;
  const PhaseTimer timer(trial.phases, "compile");
  compile::Compilation compilation =
      compiler.compile(std::move(trial.bundle), problem.numerics(), stop);
  if (compilation.ok()) {
    trial.bundle = std::move(compilation.bundle);
    return true;
  }
  trial.bundle = v1::Bundle();
  trial.outcome = compilation.outcome;
  trial.reason = std::move(compilation.reason);
  return false;
}

void Judge::evaluate(Candidate& candidate, measure::Thoroughness thoroughness,
                     std::optional<double> incumbent_us, const std::stop_token& stop) const {
  Trial& trial = candidate.trial;
  const int64_t asked_us = wall_clock_us();
  measure::Evaluation evaluation =
      device.evaluate({problem, trial.bundle, candidate.results, thoroughness, incumbent_us}, stop);
  append_evaluation(trial.phases, evaluation.phases, asked_us);
  trial.outcome = evaluation.outcome;
  trial.reason = std::move(evaluation.reason);
  trial.presumed = evaluation.presumed;
  if (trial.outcome != v1::OUTCOME_OK) return;
  trial.check = std::move(evaluation.check);
  trial.profile = std::move(evaluation.profile);
  trial.timing = trial.profile.timing();
  *trial.bundle.mutable_manifest()->mutable_timing() = trial.timing;
  *trial.bundle.mutable_manifest()->mutable_check() = trial.check;
}

Pipeline::Pipeline(const Judge& judge, const std::stop_token& drain)
    : judge_(judge), drain_(drain) {}

Pipeline::~Pipeline() { stop_workers(); }

// All are asked before any is joined, so that they wind down together.
void Pipeline::stop_workers() {
  for (std::jthread& worker : workers_) worker.request_stop();
  workers_.clear();
}

void Pipeline::push(Candidate candidate, Clock::time_point start_by) {
  const std::lock_guard lock(mutex_);
  const bool done = candidate.trial.outcome != v1::OUTCOME_UNSPECIFIED;
  slots_.push_back({.candidate = std::move(candidate), .start_by = start_by, .done = done});
  if (done) return;
  waiting_.push_back(&slots_.back());
  add_workers();
  changed_.notify_all();
}

// A fleet grows while it works, so this is asked again and again.
void Pipeline::add_workers() {
  const size_t most = std::max(1, judge_.compiler.concurrency() + judge_.device.concurrency());
  while (workers_.size() < std::min(most, slots_.size())) {
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

size_t Pipeline::size() const {
  const std::lock_guard lock(mutex_);
  return slots_.size();
}

std::optional<Candidate> Pipeline::pop(const std::stop_token& stop,
                                       std::optional<Clock::time_point> limit) {
  std::unique_lock lock(mutex_);
  const auto done = [this] { return slots_.front().done; };
  if (!(limit ? changed_.wait_until(lock, stop, *limit, done) : changed_.wait(lock, stop, done)))
    return std::nullopt;
  return take(slots_.begin());
}

std::optional<Candidate> Pipeline::pop_any(const std::stop_token& stop, Clock::time_point limit) {
  std::unique_lock lock(mutex_);
  add_workers();
  const auto first_done = [this] { return std::ranges::find(slots_, true, &Slot::done); };
  if (!changed_.wait_until(lock, stop, limit, [&] { return first_done() != slots_.end(); }))
    return std::nullopt;
  return take(first_done());
}

Candidate Pipeline::take(std::list<Slot>::iterator slot) {
  Slot taken = std::move(*slot);
  slots_.erase(slot);
  if (taken.failure) std::rethrow_exception(taken.failure);
  return std::move(taken.candidate);
}

std::vector<Candidate> Pipeline::abandon() {
  stop_workers();
  std::vector<Candidate> finished;
  for (Slot& slot : slots_) {
    if (slot.candidate.trial.outcome != v1::OUTCOME_UNSPECIFIED)
      finished.push_back(std::move(slot.candidate));
  }
  waiting_.clear();
  slots_.clear();
  return finished;
}

void Pipeline::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !waiting_.empty(); }) &&
         !stop.stop_requested()) {
    Slot& slot = *waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    judge(slot, stop);
    lock.lock();
    slot.done = true;
    changed_.notify_all();
  }
}

void Pipeline::judge(Slot& slot, const std::stop_token& stop) {
  try {
    if (Clock::now() > slot.start_by || is_closed()) return;
    if (!judge_.compile(slot.candidate, stop) || is_closed()) return;
    const double incumbent_us = incumbent_us_;
    judge_.evaluate(slot.candidate, measure::Thoroughness::kSampled,
                    incumbent_us > 0 ? std::optional(incumbent_us) : std::nullopt, stop);
  } catch (...) {
    slot.failure = std::current_exception();
  }
}

}  // namespace tctune::search
