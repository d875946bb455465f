#include "tuner/search/tuning_loop.h"

#include <gmock/gmock.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "codegen/lang/front_end.h"
#include "codegen/schedule/mapping_space.h"
#include "codegen/target.h"
#include "proto/digest.h"
#include "tests/support/workloads.h"
#include "tuner/measure/device.h"
#include "tuner/search/mappings.h"

namespace tctune::search {
namespace {

using measure::Thoroughness;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::chrono_literals;

// Blocks until the stop, as a hung child does.
[[noreturn]] void hang(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [] { return false; });
  throw CancelledError();
}

struct FakeCompiler : compile::Compiler {
  int cores = 2;
  std::function<v1::Outcome(const std::string&, const std::stop_token&)> judge = [](auto&&...) {
    return v1::OUTCOME_OK;
  };

  compile::Compilation compile(v1::Bundle bundle, v1::Numerics /*numerics*/,
                               std::stop_token stop) override {
    const v1::Outcome outcome = judge(bundle.source(), stop);
    bundle.set_ptx("ptx");
    return {outcome, outcome == v1::OUTCOME_OK ? "" : "the log", std::move(bundle)};
  }
  compile::NvrtcInfo nvrtc() override { return {}; }
  int concurrency() const override { return cores; }
};

struct FakeDevice : measure::Device {
  bool can_check_in_full = true;
  std::function<v1::Outcome(const measure::EvaluationRequest&, const std::stop_token&)> judge =
      [](auto&&...) { return v1::OUTCOME_OK; };

  std::function<double(const v1::Options&)> time = [](const v1::Options& options) {
    return 1000 - 10 * options.unroll() - options.split();
  };

  // A full run gives a longer estimate.
  measure::Evaluation evaluate(const measure::EvaluationRequest& request,
                               std::stop_token stop) override {
    measure::Evaluation evaluation{.outcome = judge(request, stop)};
    if (!evaluation.ok()) return {evaluation.outcome, "element 3 differs"};
    const bool full = can_check_in_full && request.thoroughness == Thoroughness::kFull;
    const v1::Options& options = request.bundle.manifest().options();
    evaluation.check.set_coverage(full ? v1::COVERAGE_FULL : v1::COVERAGE_SAMPLED);
    evaluation.profile.mutable_timing()->set_kind(v1::TIMING_KIND_ESTIMATED);
    evaluation.profile.mutable_timing()->set_median_us((full ? 1000 : 0) + time(options));
    evaluation.profile.add_launches()->set_time_us(evaluation.profile.timing().median_us());
    return evaluation;
  }
  v1::DeviceInfo info() const override {
    v1::DeviceInfo info;
    *info.mutable_target() = codegen::find_target("h100");
    return info;
  }
  int concurrency() const override { return 1; }
  std::vector<v1::TensorData> run(const v1::Bundle& /*bundle*/,
                                  const std::vector<v1::TensorData>& /*inputs*/,
                                  std::stop_token /*stop*/) override {
    throw std::logic_error("tuning never runs a bundle");
  }
  v1::Profile profile(const v1::Bundle& /*bundle*/, std::stop_token /*stop*/) override {
    throw std::logic_error("tuning never profiles a bundle");
  }
};

v1::Options options_of(int unroll, int split) {
  v1::Options options;
  options.set_unroll(unroll);
  options.set_split(split);
  return options;
}

std::string source_of(const v1::Options& options) {
  return std::to_string(options.unroll()) + " " + std::to_string(options.split());
}

// A space of unroll and split, each from 1 to `side`, whose source is those two numbers.
class TuningLoop : public ::testing::Test {
 protected:
  Point choose(const Chooser& chooser) const {
    std::vector<int64_t> values;
    for (int value = 1; value <= side; ++value) values.push_back(value);
    Point point = codegen::to_point(request.pinned);
    for (const std::string name : {"unroll", "split"}) {
      if (!point.contains(name)) point[name] = chooser({name, values, 2, true});
    }
    return point;
  }

  Mappings mappings() const {
    return {.space = [this](const Chooser& chooser) { return choose(chooser); },
            .default_point = [this] { return choose(following({})); },
            .generate =
                [this](const v1::Options& options) {
                  codegen::Generated generated{.source = print(options)};
                  *generated.manifest.mutable_options() = options;
                  return generated;
                }};
  }

  TuningSummary run() {
    trials.clear();
    rechecks.clear();
    return tune(request, mappings(), compiler, device, stop.get_token(),
                [this](const Trial& trial) {
                  (trial.is_recheck ? rechecks : trials).push_back(trial);
                  after_trial();
                });
  }

  static std::vector<std::string> sources(const std::vector<Trial>& list) {
    std::vector<std::string> result(list.size());
    std::ranges::transform(list, result.begin(), source_of, &Trial::options);
    return result;
  }

  void store_trials() {
    for (const Trial& trial : trials) {
      request.earlier.push_back({trial.options, trial.outcome, trial.timing.median_us(),
                                 trial.source_hash, trial.check.coverage()});
    }
  }

  int side = 3;
  std::function<std::string(const v1::Options&)> print = source_of;
  std::function<void()> after_trial = [] {};
  TuningRequest request;
  FakeCompiler compiler;
  FakeDevice device;
  std::stop_source stop;
  std::vector<Trial> trials;
  std::vector<Trial> rechecks;
};

TEST_F(TuningLoop, StartsWithTheDefaultAndThenTheSeeds) {
  side = 9;
  request.budget.trials = 3;
  request.seeds = {options_of(7, 64), options_of(2, 2), options_of(7, 32), options_of(1, 5)};
  const TuningSummary summary = run();
  EXPECT_EQ(summary.trials_run, 3);
  EXPECT_EQ(summary.ending, Ending::kTrialsSpent);
  ASSERT_THAT(sources(trials), ElementsAre("2 2", "7 9", "1 5"));
  EXPECT_TRUE(trials[0].is_default);
  EXPECT_FALSE(trials[1].is_default);
  EXPECT_EQ(trials[0].source_hash, sha256_hex("2 2"));
  EXPECT_EQ(trials[0].bundle.ptx(), "ptx");
  const v1::Manifest& manifest = trials[0].bundle.manifest();
  EXPECT_EQ(manifest.timing().median_us(), 978);
  EXPECT_EQ(manifest.check().coverage(), v1::COVERAGE_SAMPLED);
  EXPECT_EQ(manifest.versions().generator(), codegen::kGeneratorVersion);
  EXPECT_EQ(manifest.versions().canonical_form(), lang::kCanonicalFormVersion);
}

TEST_F(TuningLoop, TriesWhatWonARelatedProblemAfterTheDefault) {
  side = 30;
  request.budget.trials = 2;
  request.histories = {History{{codegen::to_point(options_of(3, 4)), 9},
                               {codegen::to_point(options_of(17, 64)), 5},
                               {codegen::to_point(options_of(8, 8)), std::nullopt}}};
  run();
  EXPECT_THAT(sources(trials), ElementsAre("2 2", "17 30"));
}

TEST_F(TuningLoop, EndsOnConvergenceOnlyIfAskedTo) {
  side = 30;
  request.budget.trials = 100;
  EXPECT_EQ(run().trials_run, 100);
  request.budget.until_converged = true;
  const TuningSummary summary = run();
  EXPECT_EQ(summary.ending, Ending::kConverged);
  EXPECT_LT(summary.trials_run, 100);
  EXPECT_THAT(sources(rechecks), ElementsAre("30 30"));
  store_trials();
  EXPECT_GT(run().trials_run, 0);
}

TEST_F(TuningLoop, ReportsProgressTowardsTheNearestLimit) {
  side = 30;
  request.budget = {.trials = 4, .time = 1000h};
  run();
  for (size_t position = 0; position < 4; ++position)
    EXPECT_DOUBLE_EQ(trials.at(position).progress, (position + 1) / 4.0);
  request.budget = {.until_converged = true};
  ASSERT_EQ(run().ending, Ending::kConverged);
  EXPECT_TRUE(std::ranges::is_sorted(trials, {}, &Trial::progress));
  EXPECT_GT(trials.front().progress, 0);
  EXPECT_NEAR(trials[trials.size() / 2].progress, 0.5, 0.2);
  EXPECT_EQ(trials.back().progress, 1);
}

TEST_F(TuningLoop, ContinuesWithoutRepeatsUntilTheSpaceIsExhausted) {
  request.budget.trials = 4;
  std::multiset<std::string> seen;
  for (const int expected : {4, 4, 1, 0}) {
    const TuningSummary summary = run();
    EXPECT_EQ(summary.trials_run, expected);
    EXPECT_EQ(summary.ending, expected == 4 ? Ending::kTrialsSpent : Ending::kExhausted);
    for (const std::string& source : sources(trials)) seen.insert(source);
    store_trials();
  }
  EXPECT_THAT(seen, ElementsAre("1 1", "1 2", "1 3", "2 1", "2 2", "2 3", "3 1", "3 2", "3 3"));
}

TEST_F(TuningLoop, SpendsNoTrialOnSourceThatItHasSeen) {
  side = 9;
  print = [](const v1::Options& options) { return std::to_string(options.unroll()); };
  request.budget.trials = 6;
  EXPECT_EQ(run().trials_run, 6);
  store_trials();
  EXPECT_EQ(run().trials_run, 3);
}

TEST_F(TuningLoop, TurnsFailuresIntoOutcomes) {
  print = [](const v1::Options& options) {
    if (options.unroll() == 1) throw InfeasibleError("too much shared memory");
    return source_of(options);
  };
  compiler.judge = [](const std::string& source, auto&) {
    return source == "3 3" ? v1::OUTCOME_COMPILE_ERROR : v1::OUTCOME_OK;
  };
  device.judge = [](auto& asked, auto&) {
    return asked.bundle.source() == "3 2" ? v1::OUTCOME_FAULT : v1::OUTCOME_OK;
  };
  EXPECT_EQ(run().trials_run, 9);
  std::map<std::pair<v1::Outcome, std::string>, int> counts;
  for (const Trial& trial : trials) ++counts[{trial.outcome, trial.reason}];
  EXPECT_EQ(counts, (decltype(counts){{{v1::OUTCOME_OK, ""}, 4},
                                      {{v1::OUTCOME_INFEASIBLE, "too much shared memory"}, 3},
                                      {{v1::OUTCOME_COMPILE_ERROR, "the log"}, 1},
                                      {{v1::OUTCOME_FAULT, "element 3 differs"}, 1}}));
  EXPECT_THAT(sources(rechecks), ElementsAre("3 1"));
  store_trials();
  EXPECT_EQ(run().trials_run, 0);
}

TEST_F(TuningLoop, RefusesPinsThatNothingSatisfies) {
  print = [](const v1::Options&) -> std::string { throw InfeasibleError("too many threads"); };
  EXPECT_THAT([this] { run(); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("too many threads")));
  EXPECT_TRUE(trials.empty());
  print = [](const v1::Options& options) {
    if (source_of(options) != "1 3") throw InfeasibleError("too many threads");
    return source_of(options);
  };
  run();
  EXPECT_THAT(sources(rechecks), ElementsAre("1 3"));
}

TEST_F(TuningLoop, LeavesOutEarlierTrialsThatBreakThePins) {
  request.earlier = {
      {options_of(3, 3), v1::OUTCOME_OK, 5, sha256_hex("3 3"), v1::COVERAGE_FULL},
      {options_of(1, 1), v1::OUTCOME_OK, 989, sha256_hex("1 1"), v1::COVERAGE_SAMPLED}};
  request.pinned.set_unroll(1);
  run();
  EXPECT_THAT(sources(trials), ElementsAre("1 2", "1 3"));
  EXPECT_THAT(sources(rechecks), ElementsAre("1 3"));
}

TEST_F(TuningLoop, RunsTheSameTrialsOnAnyMachine) {
  side = 30;
  request.budget.trials = 80;
  request.seed = 11;
  compiler.cores = 1;
  run();
  const std::vector<std::string> first = sources(trials);
  compiler.cores = 16;
  compiler.judge = [](const std::string& source, auto&) {
    std::this_thread::sleep_for(1ms * (std::hash<std::string>()(source) % 5));
    return v1::OUTCOME_OK;
  };
  run();
  EXPECT_EQ(sources(trials), first);
  request.seed = 12;
  run();
  EXPECT_NE(sources(trials), first);
}

TEST_F(TuningLoop, CompilesOnEveryCoreWhileTheDeviceIsBusy) {
  compiler.cores = 4;
  std::mutex mutex;
  std::condition_variable changed;
  int compiling = 0;
  // Nothing returns until the default mapping is on the device and four others are being compiled.
  const auto wait_for_all = [&](int added) {
    std::unique_lock lock(mutex);
    compiling += added;
    changed.notify_all();
    EXPECT_TRUE(changed.wait_for(lock, 120s, [&] { return compiling >= 4; }));
    return v1::OUTCOME_OK;
  };
  compiler.judge = [&](const std::string& source, auto&) {
    return source == "2 2" ? v1::OUTCOME_OK : wait_for_all(1);
  };
  device.judge = [&](auto&&...) { return wait_for_all(0); };
  EXPECT_EQ(run().trials_run, 9);
}

TEST_F(TuningLoop, ChecksTheWinnerInFullAndThenTheNextIfItFails) {
  device.judge = [](const measure::EvaluationRequest& asked, auto&) {
    const bool found_out =
        asked.thoroughness == Thoroughness::kFull && asked.bundle.source() == "3 3";
    return found_out ? v1::OUTCOME_WRONG_RESULT : v1::OUTCOME_OK;
  };
  EXPECT_EQ(run().trials_run, 9);
  ASSERT_THAT(sources(rechecks), ElementsAre("3 3", "3 2"));
  EXPECT_EQ(rechecks[0].outcome, v1::OUTCOME_WRONG_RESULT);
  EXPECT_EQ(rechecks[1].bundle.manifest().check().coverage(), v1::COVERAGE_FULL);
  EXPECT_EQ(rechecks[1].timing.median_us(), 968);
  EXPECT_DOUBLE_EQ(rechecks[1].profile.launches(0).time_us(), 968);
}

TEST_F(TuningLoop, ChecksAnEarlierWinnerOnlyIfThatCanHelp) {
  request.budget.trials = 1;
  request.earlier = {
      {options_of(3, 3), v1::OUTCOME_OK, 967, sha256_hex("3 3"), v1::COVERAGE_SAMPLED}};
  run();
  EXPECT_THAT(sources(rechecks), ElementsAre("3 3"));
  device.can_check_in_full = false;
  run();
  EXPECT_TRUE(rechecks.empty());
  device.can_check_in_full = true;
  request.earlier[0].coverage = v1::COVERAGE_FULL;
  run();
  EXPECT_TRUE(rechecks.empty());
}

TEST_F(TuningLoop, RunsOneTrialHoweverShortTheTime) {
  side = 1000;
  request.budget.time = 1ms;
  print = [](const v1::Options& options) {
    std::this_thread::sleep_for(2ms);
    return source_of(options);
  };
  EXPECT_EQ(run().ending, Ending::kTimeSpent);
  EXPECT_THAT(sources(trials), ElementsAre("2 2"));
  EXPECT_THAT(sources(rechecks), ElementsAre("2 2"));
}

TEST_F(TuningLoop, StopsWhileTrialsHangAndKeepsThoseThatFinished) {
  request.seeds = {options_of(1, 1), options_of(1, 2), options_of(1, 3), options_of(3, 3)};
  // The compiler and the device take one call each, so "1 3" starts only when "1 2" has ended.
  compiler.cores = 1;
  compiler.judge = [this](const std::string& source, const std::stop_token& token) {
    if (source == "1 3") stop.request_stop();
    if (source != "2 2" && source != "1 2") hang(token);
    return v1::OUTCOME_OK;
  };
  const TuningSummary summary = run();
  EXPECT_EQ(summary.ending, Ending::kStopped);
  EXPECT_EQ(summary.trials_run, 2);
  EXPECT_THAT(sources(trials), ElementsAre("2 2", "1 2"));
  EXPECT_TRUE(rechecks.empty());
}

TEST_F(TuningLoop, StopsDuringTheFullCheck) {
  device.judge = [this](const measure::EvaluationRequest& asked, const std::stop_token& token) {
    if (asked.thoroughness == Thoroughness::kSampled) return v1::OUTCOME_OK;
    stop.request_stop();
    hang(token);
  };
  EXPECT_EQ(run().ending, Ending::kStopped);
  EXPECT_EQ(trials.size(), 9);
}

TEST_F(TuningLoop, PassesOnFailuresThatAreNotACandidates) {
  compiler.judge = [](const std::string& source, const std::stop_token& token) {
    if (source != "2 2") hang(token);
    return v1::OUTCOME_OK;
  };
  after_trial = [] { throw std::out_of_range("the disk is full"); };
  EXPECT_THROW(run(), std::out_of_range);
  device.judge = [](auto&&...) -> v1::Outcome { throw std::domain_error("the reference failed"); };
  EXPECT_THROW(run(), std::domain_error);
}

TEST_F(TuningLoop, ReportsNothingMoreOnceTheCallbackCancels) {
  after_trial = [] { throw CancelledError(); };
  EXPECT_THROW(run(), CancelledError);
  EXPECT_EQ(trials.size(), 1);
}

TEST_F(TuningLoop, SearchesTheGeneratorsSpaceAroundAPin) {
  request.program =
      lang::analyze(testing::workload("matmul").source, {{"M", 96}, {"K", 64}, {"N", 80}});
  request.budget.trials = 15;
  request.pinned.set_schedule(v1::SCHEDULE_TILED);
  const v1::Target target = device.info().target();
  std::set<std::string> hashes;
  for (int job = 0; job < 2; ++job) {
    trials.clear();
    tune(request, compiler, device, {}, [&](const Trial& trial) {
      if (trial.is_recheck) return;
      trials.push_back(trial);
      if (trial.outcome != v1::OUTCOME_OK) return;
      EXPECT_TRUE(hashes.insert(trial.source_hash).second);
      EXPECT_EQ(trial.bundle.source(),
                codegen::generate(request.program, target, trial.options).source);
    });
    ASSERT_EQ(trials.size(), 15);
    EXPECT_EQ(trials[0].bundle.source() ==
                  codegen::generate(request.program, target, request.pinned).source,
              job == 0);
    store_trials();
  }
}

// A device with a narrow basin far from the default mapping, and a timing model that is out by a
// factor and by a few steps.
class TuningWithEstimates : public TuningLoop {
 protected:
  static double distance(const v1::Options& options, int unroll, int split) {
    return std::abs(options.unroll() - unroll) + std::abs(options.split() - split);
  }

  TuningWithEstimates() {
    side = 60;
    request.budget.trials = 20;
    request.estimator = &estimator;
    device.time = [](const v1::Options& options) { return 10 + distance(options, 45, 21); };
    estimator.time = [](const v1::Options& options) {
      return 0.1 * (9 + distance(options, 43, 22));
    };
  }

  double total_excess_over_seeds() {
    double sum = 0;
    for (request.seed = 0; request.seed < 6; ++request.seed) {
      run();
      sum += distance(rechecks.at(0).options, 45, 21);
    }
    return sum;
  }

  FakeDevice estimator;
};

TEST_F(TuningWithEstimates, FindsFasterKernelsAndReportsOnlyTheDevicesTimes) {
  const double guided = total_excess_over_seeds();
  ASSERT_EQ(trials.size(), 20);
  for (const Trial& trial : trials) EXPECT_EQ(trial.timing.median_us(), device.time(trial.options));
  request.estimator = nullptr;
  EXPECT_LT(guided, total_excess_over_seeds());
}

TEST_F(TuningWithEstimates, RunsTheSameTrialsHoweverLongEachEstimateTakes) {
  run();
  const std::vector<std::string> first = sources(trials);
  compiler.cores = 16;
  estimator.judge = [](const measure::EvaluationRequest& asked, auto&) {
    std::this_thread::sleep_for(1ms * (std::hash<std::string>()(asked.bundle.source()) % 5));
    return v1::OUTCOME_OK;
  };
  run();
  EXPECT_EQ(sources(trials), first);
}

TEST_F(TuningWithEstimates, GoesOnWithoutAnEstimatorThatFails) {
  std::atomic<int> calls = 0;
  estimator.judge = [&](auto&&...) -> v1::Outcome {
    ++calls;
    throw InputError("too large for this machine");
  };
  EXPECT_EQ(run().trials_run, 20);
  EXPECT_THAT(calls.load(), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(20)));
}

TEST_F(TuningWithEstimates, GoesOnWithoutAnEstimatorThatHangs) {
  estimator.judge = [](auto&, const std::stop_token& token) -> v1::Outcome { hang(token); };
  EXPECT_EQ(run().trials_run, 20);
  after_trial = [this] { stop.request_stop(); };
  EXPECT_EQ(run().ending, Ending::kStopped);
}

TEST(CheckRequest, RefusesAnUnknownStrategyAndImpossiblePins) {
  const lang::Program program = lang::analyze(testing::workload("axpy").source, {{"N", 1 << 20}});
  const v1::Target& target = codegen::find_target("h100");
  v1::Options pinned;
  EXPECT_NO_THROW(check_request(program, target, pinned, "auto"));
  EXPECT_THROW(check_request(program, target, pinned, "best"), InputError);
  pinned.add_block(4096);
  EXPECT_THROW(check_request(program, target, pinned, "auto"), InputError);
}

}  // namespace
}  // namespace tctune::search
