#include "tuner/search/tuning_loop.h"

#include <algorithm>
#include <set>

#include "codegen/schedule/mapping_space.h"
#include "proto/error.h"
#include "tuner/measure/machine_error.h"
#include "tuner/search/estimates.h"
#include "tuner/search/mappings.h"
#include "tuner/search/pipeline.h"
#include "tuner/search/strategy.h"

namespace tctune::search {
namespace {

using Seconds = std::chrono::duration<double>;

// After this many points in a row with known code, a space counts as exhausted.
constexpr int kMostRepeats = 1'000;

// On several machines, each slot has one candidate running and one on its way.
constexpr size_t kTrialsPerSlot = 2;
// How soon a search that waits for a trial notices a new machine.
constexpr std::chrono::milliseconds kPollInterval(100);

// A longer time budget is no limit, and would overflow the clock.
constexpr std::chrono::hours kLongestBudget{24 * 365 * 100};

Clock::time_point deadline_of(const Budget& budget) {
  const bool limited = budget.time.count() > 0 && budget.time < kLongestBudget;
  return limited ? Clock::now() + budget.time : Clock::time_point::max();
}

class Tuning {
 public:
  Tuning(const TuningRequest& request, const Mappings& mappings, const Judge& judge,
         std::stop_token stop, const TrialCallback& on_trial)
      : request_(request),
        mappings_(mappings),
        judge_(judge),
        stop_(std::move(stop)),
        on_trial_(on_trial),
        deadline_(deadline_of(request.budget)),
        strategy_(make_strategy(request.strategy, request.seed)),
        exploration_(mappings.space),
        pipeline_(judge, request.drain) {
    for (const v1::Options& seed : request.seeds) seeds_.push_back(codegen::to_point(seed));
    if (request.estimator != nullptr)
      estimates_.emplace(mappings, Judge{judge.problem, judge.compiler, *request.estimator});
  }

  TuningSummary run() {
    try {
      for (const History& history : request_.histories) strategy_->study(history);
      recall_earlier_trials();
      search();
      if (shortage_) std::rethrow_exception(shortage_);
      if (ending_ != Ending::kStopped && request_.checks_winner) check_winner();
    } catch (const CancelledError&) {
      if (!stop_.stop_requested()) throw;  // it came from the callback
      for (Candidate& candidate : pipeline_.abandon()) report(std::move(candidate));
      ending_ = Ending::kStopped;
    }
    return {trials_run_, ending_.value_or(Ending::kTrialsSpent)};
  }

 private:
  // A right mapping that could be the winner.
  struct Contender {
    v1::Options options;
    std::string source_hash;
    bool checked_in_full = false;
    bool is_default = false;
  };

  void throw_if_stopped() const {
    if (stop_.stop_requested()) throw CancelledError();
  }

  void enter(double time_us, Contender contender) {
    contenders_.emplace(time_us, std::move(contender));
    pipeline_.set_incumbent(contenders_.begin()->first);
  }

  void tell(const Point& point, const std::string& source_hash, std::optional<double> time_us) {
    strategy_->hear(point, time_us);
    times_by_source_.emplace(source_hash, time_us);
    if (const auto waiting = waiting_repeats_.extract(source_hash)) {
      for (const Point& repeat : waiting.mapped()) strategy_->hear_repeat(repeat, time_us);
    }
  }

  void recall_earlier_trials() {
    const Point pins = codegen::to_point(request_.pinned);
    try {
      default_point_ = mappings_.default_point();
    } catch (const InfeasibleError&) {
      default_point_.reset();  // other mappings may still suit the pins
    }
    for (const EarlierTrial& earlier : request_.earlier) {
      throw_if_stopped();
      const Point point = codegen::to_point(earlier.options);
      if (!agrees_with_pins(exploration_, pins, point)) continue;
      exploration_.mark_taken(point);
      seen_points_.insert(point);
      seen_sources_.insert(earlier.source_hash);
      const bool ok = earlier.outcome == v1::OUTCOME_OK;
      tell(point, earlier.source_hash, ok ? std::optional(earlier.time_us) : std::nullopt);
      if (!ok) continue;
      enter(earlier.time_us, {earlier.options, earlier.source_hash,
                              earlier.coverage == v1::COVERAGE_FULL, point == default_point_});
    }
  }

  // On one machine, results are heard in the order of their proposals, and only when the strategy's
  // lookahead is used up. So what it knows at each proposal does not depend on which thread
  // finished first. Several machines would stand idle that way.
  void search() {
    while (true) {
      const bool is_spread = judge_.device.machines() > 1;
      const size_t width = is_spread ? kTrialsPerSlot * judge_.device.concurrency() : 0;
      if (is_spread) estimates_.reset();  // this machine could not keep up
      while (!ending_ && pipeline_.size() < std::max(strategy_->lookahead(), width))
        ending_ = start_trial();
      if (ending_) estimates_.reset();  // no proposal is left for them to guide
      if (pipeline_.size() == 0) return;
      if (std::optional<Candidate> candidate = await_candidate(is_spread))
        conclude(std::move(*candidate));
      throw_if_stopped();
    }
  }

  std::optional<Candidate> await_candidate(bool is_spread) {
    const Clock::time_point limit = Clock::now() + kPollInterval;
    try {
      return is_spread ? pipeline_.pop_any(stop_, limit) : pipeline_.pop(stop_, limit);
    } catch (const measure::NoWorkerError&) {
      // Trials that have ended, or that a draining worker will end, are still reported.
      shortage_ = std::current_exception();
      ending_ = Ending::kStopped;
      pipeline_.close();
      return std::nullopt;
    }
  }

  void conclude(Candidate candidate) {
    if (candidate.trial.outcome == v1::OUTCOME_UNSPECIFIED) {
      const bool was_dropped = shortage_ || request_.drain.stop_requested();
      ending_ = was_dropped ? Ending::kStopped : Ending::kTimeSpent;
      return;
    }
    report(std::move(candidate));
    if (estimates_ && !estimates_->deliver_round(*strategy_, stop_, deadline_)) estimates_.reset();
  }

  // Returns why no trial could be started, if none was.
  std::optional<Ending> start_trial() {
    if (request_.budget.spent) return Ending::kTrialsSpent;
    if (request_.budget.trials > 0 && trials_started_ >= request_.budget.trials)
      return Ending::kTrialsSpent;
    if (request_.budget.until_converged && strategy_->converged()) return Ending::kConverged;
    if (request_.drain.stop_requested()) return Ending::kStopped;
    const Clock::time_point start_by = trials_started_ == 0 ? Clock::time_point::max() : deadline_;
    for (int repeats = 0; repeats < kMostRepeats; ++repeats) {
      throw_if_stopped();
      if (Clock::now() > start_by) return Ending::kTimeSpent;
      std::optional<Point> point = next_point();
      if (!point) break;
      if (!seen_points_.insert(*point).second) continue;
      Candidate candidate = generate_candidate(mappings_, *point);
      const std::string& hash = candidate.trial.source_hash;
      if (!hash.empty() && !seen_sources_.insert(hash).second) {
        tell_repeat(*point, hash);
        continue;
      }
      candidate.trial.is_default = point == default_point_;
      pipeline_.push(std::move(candidate), start_by);
      ++trials_started_;
      if (estimates_) estimates_->start_round(*strategy_, exploration_);
      return std::nullopt;
    }
    return Ending::kExhausted;
  }

  std::optional<Point> next_point() {
    std::optional<Point> given = next_given_point();
    if (!given) return strategy_->propose(exploration_);
    strategy_->expect(*given);
    return given;
  }

  std::optional<Point> next_given_point() {
    if (default_point_ && !seen_points_.contains(*default_point_)) {
      exploration_.mark_taken(*default_point_);
      return default_point_;
    }
    return exploration_.take_next(seeds_);
  }

  // It shows the strategy which choices make no difference, once that source has its result.
  void tell_repeat(const Point& point, const std::string& source_hash) {
    if (const auto known = times_by_source_.find(source_hash); known != times_by_source_.end()) {
      strategy_->hear_repeat(point, known->second);
    } else {
      waiting_repeats_[source_hash].push_back(point);
    }
  }

  double progress() const {
    const Budget& budget = request_.budget;
    const auto run = static_cast<double>(trials_run_);
    double share = progress_;
    if (budget.trials > 0) share = std::max(share, run / budget.trials);
    if (budget.time.count() > 0)
      share = std::max(share, Seconds(Clock::now() - start_) / Seconds(budget.time));
    std::optional<size_t> to_start;
    if (budget.until_converged) to_start = strategy_->results_to_converge();
    if (ending_ && ending_ != Ending::kStopped) to_start = 0;
    if (to_start) share = std::max(share, run / (run + *to_start + pipeline_.size()));
    return std::min(share, 1.0);
  }

  void report(Candidate candidate) {
    Trial& trial = candidate.trial;
    ++trials_run_;
    tell(candidate.point, trial.source_hash, candidate.time());
    trial.progress = progress_ = progress();
    on_trial_(trial);
    if (trial.outcome != v1::OUTCOME_OK) return;
    enter(trial.timing.median_us(),
          {trial.options, trial.source_hash, trial.check.coverage() == v1::COVERAGE_FULL,
           trial.is_default});
  }

  void check_winner() {
    for (const auto& [time_us, contender] : contenders_) {
      throw_if_stopped();
      if (contender.checked_in_full || survives_full_check(contender, time_us)) return;
    }
  }

  bool survives_full_check(const Contender& contender, double time_us) {
    Candidate candidate = generate_candidate(mappings_, codegen::to_point(contender.options));
    Trial& trial = candidate.trial;
    trial.options = contender.options;
    // Failing to make the same kernel again says nothing against the one that is stored.
    if (trial.source_hash != contender.source_hash || !judge_.compile(candidate, stop_))
      return false;
    judge_.evaluate(candidate, measure::Thoroughness::kFull, std::nullopt, stop_);
    const bool ok = trial.outcome == v1::OUTCOME_OK;
    if (trial.presumed || (ok && trial.check.coverage() != v1::COVERAGE_FULL))
      return true;  // too large; nothing changed
    if (ok && trial.timing.kind() == v1::TIMING_KIND_ESTIMATED) keep_estimate(time_us, trial);
    trial.is_default = contender.is_default;
    trial.is_recheck = true;
    trial.progress = 1;
    on_trial_(trial);
    return ok;
  }

  // The winner's rivals were estimated from samples. If it alone were estimated anew, a difference
  // of method could put one of them, unchecked, in its place.
  static void keep_estimate(double time_us, Trial& trial) {
    const double scale = time_us / trial.timing.median_us();  // so that the launches still add up
    for (v1::LaunchProfile& launch : *trial.profile.mutable_launches()) {
      launch.set_time_us(launch.time_us() * scale);
    }
    trial.timing.set_median_us(time_us);
    trial.timing.set_low_us(time_us);
    trial.timing.set_high_us(time_us);
    *trial.profile.mutable_timing() = trial.timing;
    *trial.bundle.mutable_manifest()->mutable_timing() = trial.timing;
  }

  const TuningRequest& request_;
  const Mappings& mappings_;
  Judge judge_;
  std::stop_token stop_;
  const TrialCallback& on_trial_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_;
  std::unique_ptr<Strategy> strategy_;
  Exploration exploration_;
  std::optional<Point> default_point_;
  std::deque<Point> seeds_;
  std::set<Point> seen_points_;
  std::set<std::string> seen_sources_;
  std::map<std::string, std::optional<double>> times_by_source_;  // those that have been heard
  std::map<std::string, std::vector<Point>> waiting_repeats_;     // by source that is still running
  std::multimap<double, Contender> contenders_;                   // by time, and then by age
  int trials_started_ = 0;
  int trials_run_ = 0;
  double progress_ = 0;
  std::optional<Ending> ending_;
  std::exception_ptr shortage_;  // of workers, which ends the tuning
  Pipeline pipeline_;
  std::optional<Estimates> estimates_;
};

}  // namespace

void check_request(const lang::Program& program, const v1::Target& target,
                   const v1::Options& pinned, std::string_view strategy) {
  make_strategy(strategy, 0);
  require_feasible(mappings_of(program, target, pinned));
}

TuningSummary tune(const TuningRequest& request, const Mappings& mappings,
                   compile::Compiler& compiler, measure::Device& device,
                   const std::stop_token& stop, const TrialCallback& on_trial) {
  require_feasible(mappings);
  return Tuning(request, mappings, {request.problem, compiler, device}, stop, on_trial).run();
}

TuningSummary tune(const TuningRequest& request, compile::Compiler& compiler,
                   measure::Device& device, const std::stop_token& stop,
                   const TrialCallback& on_trial) {
  const Mappings mappings = mappings_of(request.program, device.info().target(), request.pinned);
  return tune(request, mappings, compiler, device, stop, on_trial);
}

}  // namespace tctune::search
