// Jobs on programs of many stages, on a scripted machine that times each launch.
#include <fmt/format.h>

#include <set>
#include <thread>

#include "codegen/lang/front_end.h"
#include "server/admin/upkeep.h"
#include "server/job_plan.h"
#include "server/locks.h"
#include "server/sharing.h"
#include "tests/server/scripted_machine.h"
#include "tests/support/processes.h"

namespace tctune::server {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Property;

// Its stages: a product that runs twice, a much larger one with an activation, and a last one.
v1::Problem model(int outputs = 64) {
  v1::Problem problem;
  problem.set_source(R"(def model(float(M, N) X, float(N, N) U, float(N, N) V, float(N, H) W,
          float(H, P) Z) -> (Y) {
    First(m, n)  +=! X(m, k) * U(k, n)
    Second(m, n) +=! First(m, k) * V(k, n)
    Hidden(m, h) +=! Second(m, k) * W(k, h)
    Hidden(m, h)   = fmax(Hidden(m, h), 0)
    Y(m, p)      +=! Hidden(m, h) * Z(h, p)
  })");
  problem.mutable_sizes()->insert({{"M", 2048}, {"N", 256}, {"H", 2048}, {"P", outputs}});
  return problem;
}

// The model's third stage, as a user would write it.
v1::Problem layer() {
  v1::Problem problem;
  problem.set_source(R"(def layer(float(K, N) W, float(M, K) X) -> (Y) {
    Y(m, n) +=! X(m, k) * W(k, n)
    Y(m, n)   = fmax(Y(m, n), 0)
  })");
  problem.mutable_sizes()->insert({{"M", 2048}, {"K", 256}, {"N", 2048}});
  return problem;
}

// The model's first two.
v1::Problem product() {
  v1::Problem problem = matmul();
  problem.mutable_sizes()->clear();
  problem.mutable_sizes()->insert({{"M", 2048}, {"K", 256}, {"N", 256}});
  return problem;
}

// A launch takes a time that follows from its bounds, so it is the same alone and in a program.
class LaunchTimer : public measure::Device {
 public:
  using Clock = std::function<double(const v1::Launch&)>;

  LaunchTimer(std::shared_ptr<measure::Device> device, const Clock& clock)
      : device_(std::move(device)), clock_(clock) {}

  v1::DeviceInfo info() const override { return device_->info(); }
  int concurrency() const override { return 1; }

  measure::Evaluation evaluate(const measure::EvaluationRequest& request,
                               std::stop_token stop) override {
    measure::Evaluation evaluation = device_->evaluate(request, stop);
    if (!evaluation.ok()) return evaluation;
    evaluation.profile.clear_launches();
    for (const v1::Launch& launch : request.bundle.manifest().launches()) {
      evaluation.profile.add_launches()->set_time_us(clock_(launch));
    }
    set_time(request.bundle, *evaluation.profile.mutable_timing());
    return evaluation;
  }

  measure::Rounds time_in_rounds(const v1::Problem& problem, const std::vector<v1::Bundle>& bundles,
                                 const std::stop_token& stop) override {
    measure::Rounds rounds = device_->time_in_rounds(problem, bundles, stop);
    for (size_t i = 0; i < rounds.series.size(); ++i) {
      set_time(bundles[i], rounds.series[i].timing);
      std::ranges::fill(rounds.series[i].samples_us, rounds.series[i].timing.median_us());
    }
    return rounds;
  }

  std::vector<v1::TensorData> run(const v1::Bundle&, const std::vector<v1::TensorData>&,
                                  std::stop_token) override {
    return {};
  }
  v1::Profile profile(const v1::Bundle&, std::stop_token) override { return {}; }

 private:
  void set_time(const v1::Bundle& bundle, v1::Timing& timing) const {
    double total_us = 0;
    for (const v1::Launch& launch : bundle.manifest().launches()) total_us += clock_(launch);
    timing.set_low_us(total_us);
    timing.set_median_us(total_us);
    timing.set_high_us(total_us);
  }

  std::shared_ptr<measure::Device> device_;
  const Clock& clock_;
};

// The more blocks, the slower: a search gains with larger tiles, and a large stage gains most.
double time_by_blocks(const v1::Launch& launch) {
  return 20 + launch.grid(0) * launch.grid(1) * launch.grid(2) + launch.block(0) / 1e3;
}

class StagedJobTest : public ServiceTest {
 protected:
  StagedJobTest() { reopen(); }
  ~StagedJobTest() override { service_.reset(); }

  std::unique_ptr<Service> open_at(const std::filesystem::path& database) {
    ServiceOptions options = machine_.service_options(database);
    options.jobs.running_jobs = 1;
    if (takes_short_turns_) options.jobs.turn = {};
    options.open_device = [this, open = options.open_device](v1::DeviceKind kind,
                                                             const std::string& target) {
      return std::make_unique<LaunchTimer>(open(kind, target), clock_);
    };
    return std::make_unique<Service>(options);
  }

  void reopen() {
    service_.reset();
    service_ = open_at(database_);
  }

  // Holds a job in the trial after `trials`.
  v1::Job start_and_hold_at(int trials, const v1::StartJobRequest& request) {
    machine_.allow_trials(trials);
    const v1::Job job = service_->start_job(request);
    watch_until(*service_, job, trials);
    machine_.await_held_trial();
    return get(*service_, job);
  }

  // The job has succeeded, and its counts, its rows and its list of trials all agree.
  void expect_sound(const v1::Job& job, int trials) {
    ASSERT_EQ(job.state(), v1::JOB_STATE_SUCCEEDED) << job.error();
    EXPECT_EQ(job.trials_run(), trials);
    std::map<std::string, int> counts;
    std::set<std::string> sources;
    for (const v1::Trial& trial : trials_of(job)) {
      ++counts[trial.stage()];
      sources.insert(trial.source_hash());
    }
    EXPECT_EQ(sources.size(), trials) << "none is repeated";
    double total_us = 0;
    double share = 0;
    for (const v1::JobStage& stage : job.stages()) {
      EXPECT_EQ(stage.trials_run(), counts[stage.key()]);
      counts.erase(stage.key());
      total_us += stage.best_us() * stage.positions_size();
      share += stage.share();
    }
    counts.erase("");
    EXPECT_THAT(counts, IsEmpty()) << "each stage that had a trial has a row";
    EXPECT_NEAR(total_us, job.best().timing().median_us(), 1e-6);
    EXPECT_NEAR(share, 1, 1e-9);
    EXPECT_THAT(check(service_->workshop()).damage(), IsEmpty());
  }

  std::vector<std::string> sources_of(const v1::Job& job) {
    std::vector<std::string> sources;
    std::ranges::transform(trials_of(job), std::back_inserter(sources),
                           [](const v1::Trial& trial) { return trial.source_hash(); });
    return sources;
  }

  std::string export_archive_of(const v1::Problem& program) {
    v1::ExportRequest request;
    *request.mutable_program() = program;
    std::string archive;
    export_archive(service_->workshop(), request,
                   [&](const v1::ExportResponse& part) { archive += part.data(); });
    return archive;
  }

  // Leaves the service on a new database that holds only the archive.
  void start_anew_from(const std::string& archive) {
    database_ += ".next";
    reopen();
    bool sent = false;
    import_archive(service_->workshop(), Callers::kOwner, [&](v1::ImportRequest& part) {
      part.set_data(archive);
      return !std::exchange(sent, true);
    });
  }

  LaunchTimer::Clock clock_ = time_by_blocks;
  bool takes_short_turns_ = false;
};

TEST_F(StagedJobTest, TheBudgetGoesToTheStagesAndTheirWinnersMakeOneBundle) {
  const v1::Job job = tune(job_request(40, model()));
  expect_sound(job, 40);
  ASSERT_GE(job.stages_size(), 3);
  const v1::JobStage& twice = job.stages(0);
  const v1::JobStage& large = job.stages(1);
  EXPECT_THAT(twice.positions(), ElementsAre(0, 1));
  EXPECT_THAT(large.tensors(), ElementsAre("Hidden"));
  EXPECT_THAT(large.lines(), ElementsAre(5, 6));
  EXPECT_LT(twice.best_us(), twice.default_us());
  EXPECT_GT(job.best().gain(), 1.1);
  EXPECT_THAT(job.stages(), Each(Property(&v1::JobStage::reused, false)));

  const std::vector<v1::Trial> trials = trials_of(job);
  EXPECT_TRUE(trials.front().is_default() && trials.front().stage().empty());
  EXPECT_EQ(trials.back().stage(), "");
  const v1::Manifest manifest = fetch("", model()).bundle().manifest();
  EXPECT_EQ(manifest.check().coverage(), v1::COVERAGE_FULL);
  EXPECT_EQ(to_json(manifest.options()), to_json(job.best().options()));

  // The stage is the very problem that a user would tune, and its winner was checked as such.
  EXPECT_EQ(twice.key(), lang::analyze(product()).key);
  v1::Result alone = top("", product()).results(0);
  EXPECT_EQ(alone.check().coverage(), v1::COVERAGE_FULL);
  alone.mutable_options()->clear_fusion();
  EXPECT_EQ(to_json(manifest.options().stages(0)), to_json(alone.options()));
  EXPECT_EQ(to_json(manifest.options().stages(1)), to_json(alone.options()));
  EXPECT_THAT(service_->list_jobs({}).jobs(0).stages(), IsEmpty());
}

TEST_F(StagedJobTest, EveryBudgetIsSpentExactlyAndEndsNoWorseThanTheDefault) {
  for (const int trials : {1, 2, 3, 5, 9}) {
    SCOPED_TRACE(trials);
    const v1::Job job = tune(job_request(trials, model(32 * trials)));
    expect_sound(job, trials);
    EXPECT_GE(job.best().gain(), 1);
  }
}

TEST_F(StagedJobTest, WithNothingToGainTheLastTrialGoesToARunnerUp) {
  clock_ = [](const v1::Launch&) { return 50; };
  const v1::Job job = tune(job_request(12, model()));
  expect_sound(job, 12);
  EXPECT_EQ(trials_of(job).back().stage(), "");
}

TEST_F(StagedJobTest, AStageThatKeepsItsDefaultShowsNoGain) {
  // Each run is slower than those before it, whatever its mapping.
  clock_ = [calls = std::make_shared<std::atomic<int>>()](const v1::Launch&) {
    return 50.0 * (calls->fetch_add(1) + 1);
  };
  const v1::Job job = tune(job_request(8, model()));
  ASSERT_EQ(job.best().trial(), trials_of(job).front().id());
  ASSERT_EQ(trials_of(job).back().stage(), "");
  for (const v1::JobStage& stage : job.stages()) EXPECT_EQ(stage.default_us(), stage.best_us());
}

TEST_F(StagedJobTest, ASecondModelStartsFromTheStoredWinnersAndSpendsItsBudgetElsewhere) {
  const v1::Job first = tune(job_request(60, model()));
  const v1::Job second = tune(job_request(14, model(1024)));
  expect_sound(second, 14);
  EXPECT_EQ(trials_of(second).at(1).stage(), "") << "the stored winners are tried together at once";
  for (const int shared : {0, 1}) {
    EXPECT_EQ(second.stages(shared).key(), first.stages(shared).key());
    EXPECT_EQ(second.stages(shared).best_us(), first.stages(shared).best_us());
    EXPECT_EQ(second.stages(shared).trials_run(), 0);
  }
  EXPECT_TRUE(second.stages(0).reused());
  EXPECT_GT(second.stages(2).trials_run(), 6);
}

TEST_F(StagedJobTest, WhatAUserTunedAloneServesAModelHoweverItWasSpelt) {
  clock_ = [](const v1::Launch& launch) { return 1e6 / time_by_blocks(launch); };
  const v1::Job alone = tune(job_request(12, layer()));
  ASSERT_GT(alone.best().gain(), 1.1);
  const v1::Job job = tune(job_request(2, model()));
  ASSERT_NE(job.stages(1).key(), alone.key());
  EXPECT_TRUE(job.stages(1).reused());
  EXPECT_EQ(job.stages(1).best_us(), alone.best().timing().median_us());
}

TEST_F(StagedJobTest, AStageTakesTheNameOfAUserWhoTunesIt) {
  const std::string key = tune(job_request(30, model())).stages(0).key();
  const auto described = [&] {
    db::Transaction transaction = service_->workshop().database().read();
    const auto [name, problem] = db::describe_problem(transaction, key);
    return name + " " + problem.filename();
  };
  EXPECT_EQ(described(), "model_First <stage>");
  tune(job_request(1, product()));
  tune(job_request(30, model(128)));
  EXPECT_EQ(described(), "matmul ");
}

TEST_F(StagedJobTest, AnotherLevelOfFusionWinsWhereItIsFaster) {
  v1::Problem problem;
  problem.set_source(R"(def rows(float(M, N) X, float(N, N) U, float(N, N) V) -> (Y) {
    A(m, n) +=! X(m, k) * U(k, n)
    B(m, n) +=! A(m, k) * V(k, n)
    C(m, n) +=! B(m, k) * U(k, n)
    Peak(m) max=! C(m, n)
    Norm(m) +=! exp(C(m, n) - Peak(m))
    Y(m, n) = exp(C(m, n) - Peak(m)) / Norm(m)
  })");
  problem.mutable_sizes()->insert({{"M", 2048}, {"N", 512}});
  clock_ = [](const v1::Launch&) { return 50; };
  const v1::Job fused = tune(job_request(10, problem));
  EXPECT_EQ(fused.best().options().fusion(), 2);

  // Only the kernel of the fused rows makes the output from a single tensor.
  machine_.model = "model-2";
  clock_ = [](const v1::Launch& launch) {
    return launch.args_size() == 2 && launch.args(1).tensor() == "out0" ? 5000 : 50;
  };
  reopen();
  const v1::Job apart = tune(job_request(10, problem));
  EXPECT_EQ(apart.best().options().fusion(), 1);
  EXPECT_GT(apart.best().gain(), 10);
}

TEST_F(StagedJobTest, PinsHoldInEveryTrialOfTheProgramAndOfItsStages) {
  tune(job_request(30, model()));
  const v1::Job job = tune_with(
      R"("trials": 30, "options": {"unroll": 2, "stages": [{}, {"tile": [32, 32, 8]}]})", model());
  expect_sound(job, 30);
  for (const v1::Trial& trial : trials_of(job)) {
    if (!trial.stage().empty()) {
      EXPECT_EQ(trial.options().unroll(), 2);
      continue;
    }
    EXPECT_THAT(trial.options().stages(), Each(Property(&v1::Options::unroll, 2)));
    EXPECT_THAT(trial.options().stages(1).tile(), ElementsAre(32, 32, 8));
  }
  EXPECT_THAT(job.best().options().stages(0).tile(), Not(ElementsAre(32, 32, 8)));

  v1::StartJobRequest all_pinned = job_request(10, model(128));
  *all_pinned.mutable_options() = compile("", model(128)).bundle().manifest().options();
  expect_sound(tune(all_pinned), 1);
}

TEST_F(StagedJobTest, ASeedGivesTheSameTrialsOnAnyNumberOfCores) {
  const auto run = [&](int cores, int seed) {
    machine_.cores = cores;
    database_ += ".next";
    reopen();
    return sources_of(tune_with(fmt::format(R"("trials": 24, "seed": {})", seed), model()));
  };
  const std::vector<std::string> first = run(0, 1);
  EXPECT_EQ(run(4, 1), first);
  EXPECT_NE(run(0, 2), first);
}

TEST_F(StagedJobTest, AJobThatIsResumedAgainAndAgainSpendsExactlyItsBudget) {
  service_->start_resuming();
  const v1::Job job = start_and_hold_at(4, job_request(30, model()));
  for (const int trials : {11, 29}) {
    service_->shut_down();
    reopen();
    machine_.allow_trials(trials - get(*service_, job).trials_run());
    service_->start_resuming();
    EXPECT_THAT(watch_until(*service_, job, trials).stages(), Not(IsEmpty()));
    machine_.await_held_trial();
  }
  service_->shut_down();
  reopen();
  machine_.allow_trials(1000);
  service_->start_resuming();
  const v1::Job ended = watch(*service_, job);
  expect_sound(ended, 30);
  EXPECT_GT(ended.best().gain(), 1.1);
}

TEST_F(StagedJobTest, ADrainStoresTheTrialInFlightAndLeavesTheRestToTheNextServer) {
  service_->start_resuming();
  const v1::Job job = start_and_hold_at(4, job_request(20, model()));
  const v1::Job queued = service_->start_job(job_request(1));
  std::jthread drain(
      [&] { service_->drain(std::chrono::steady_clock::now() + std::chrono::hours(1)); });
  while (!get(*service_, queued).wait_reason().ends_with("restart")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  machine_.allow_trials(1000);
  drain.join();
  reopen();
  const v1::Job left = get(*service_, job);
  EXPECT_EQ(left.state(), v1::JOB_STATE_ABANDONED);
  EXPECT_EQ(left.trials_run(), 5);
  service_->start_resuming();
  expect_sound(watch(*service_, job), 20);
}

TEST_F(StagedJobTest, ACancelledJobKeepsWhatItHadPutTogetherAndPruningSparesItsStages) {
  const v1::Job job = start_and_hold_at(30, job_request(100, model()));
  v1::PruneRequest pruning;
  pruning.set_keep(1);
  const v1::PruneResponse pruned = prune(service_->workshop(), pruning);
  EXPECT_EQ(pruned.results(), 0);
  EXPECT_GE(pruned.busy_problems(), 3);

  const v1::Job cancelled = cancel(*service_, job);
  EXPECT_EQ(cancelled.state(), v1::JOB_STATE_CANCELLED);
  EXPECT_GT(cancelled.best().gain(), 1.1);
  EXPECT_EQ(fetch("", model()).bundle().manifest().artifact(), cancelled.best().artifact());
  EXPECT_EQ(prune(service_->workshop(), pruning).busy_problems(), 0);
  EXPECT_THAT(check(service_->workshop()).damage(), IsEmpty());
}

TEST_F(StagedJobTest, WhoeverJoinsSeesTheStagesUnderTheirOwnNamesAndLines) {
  const v1::Job job = start_and_hold_at(2, job_request(8, model()));
  v1::Problem renamed = model();
  std::string& source = *renamed.mutable_source();
  while (source.find("Hidden") != std::string::npos) source.replace(source.find("Hidden"), 6, "Up");
  source.insert(0, "# Mine.\n");
  const v1::Job joined = service_->start_job(job_request(8, renamed));
  ASSERT_EQ(joined.job(), job.job());
  EXPECT_THAT(joined.stages(1).tensors(), ElementsAre("Up"));
  EXPECT_THAT(joined.stages(1).lines(), ElementsAre(6, 7));
}

TEST_F(StagedJobTest, AStageWinnerThatFailsItsFullCheckStaysOutOfTheProgram) {
  machine_.failing_full_checks = 1;
  const v1::Job job = tune(job_request(14, model()));
  expect_sound(job, 14);
  ASSERT_EQ(job.outcomes().at("wrong_result"), 1);
  for (v1::Trial& trial : trials_of(job)) {
    if (trial.outcome() == v1::OUTCOME_OK) continue;
    trial.mutable_options()->clear_fusion();
    const auto stage = std::ranges::find(job.stages(), trial.stage(), &v1::JobStage::key);
    ASSERT_NE(stage, job.stages().end());
    EXPECT_NE(to_json(job.best().options().stages(stage->positions(0))), to_json(trial.options()));
  }
}

TEST_F(StagedJobTest, WithNoRightKernelTheJobFailsWithTheFirstReason) {
  machine_.outcome = v1::OUTCOME_WRONG_RESULT;
  const v1::Job job = tune(job_request(12, model()));
  EXPECT_EQ(job.state(), v1::JOB_STATE_FAILED);
  EXPECT_EQ(job.outcomes().at("wrong_result"), 12);
  EXPECT_THAT(job.error(), HasSubstr("it is scripted to fail"));
}

TEST_F(StagedJobTest, WithNoBudgetItConvergesAndWithLittleTimeItStillHasAResult) {
  const v1::Job hurried = tune_with(R"("seconds": 0.001)", model());
  expect_sound(hurried, 1);
  // Little more than the launches themselves is left to win.
  clock_ = [](const v1::Launch&) { return 2.5; };
  const v1::Job job = tune_with(R"("target": "a100")", model());
  expect_sound(job, job.trials_run());
  EXPECT_GT(job.trials_run(), 12);
  EXPECT_LT(job.trials_run(), 100);
}

TEST_F(StagedJobTest, AGpuStartsFromTheEstimatesAndHoldsRoundsForStagesAndProgram) {
  const v1::Job estimated = tune(job_request(40, model()));
  machine_.gpu = "h100";
  reopen();
  const v1::Job job = tune(job_request(24, model()));
  expect_sound(job, 24);
  EXPECT_EQ(job.best().timing().kind(), v1::TIMING_KIND_MEASURED);
  EXPECT_LE(job.best().timing().median_us(), estimated.best().timing().median_us() * 1.01);
  EXPECT_GT(machine_.rounds_held, 1);

  machine_.driver = "560";
  reopen();
  const v1::Job again = tune(job_request(3, model()));
  EXPECT_GT(again.results_retimed(), 0);
  EXPECT_LE(again.best().timing().median_us(), job.best().timing().median_us() * 1.01);
}

TEST_F(StagedJobTest, AnArchiveOfTheProgramBringsItsStagesAndTheWholeOfItsJob) {
  const v1::Job job = tune(job_request(30, model()));
  EXPECT_FALSE(plan_job(service_->workshop(), job_request(30, model())).has_remaining());
  EXPECT_EQ(plan_job(service_->workshop(), job_request(50, model())).remaining().trials(), 20);
  const std::string of_model = export_archive_of(model());
  const std::string of_stage = export_archive_of(product());

  start_anew_from(of_model);
  ASSERT_EQ(service_->list_jobs({}).jobs_size(), 1);
  const v1::Job imported = get(*service_, service_->list_jobs({}).jobs(0));
  expect_sound(imported, 30);
  EXPECT_EQ(imported.best().artifact(), job.best().artifact());
  EXPECT_FALSE(plan_job(service_->workshop(), job_request(30, model())).has_remaining());

  // Whoever is sent one stage does not get the model around it.
  start_anew_from(of_stage);
  const v1::Job part = get(*service_, service_->list_jobs({}).jobs(0));
  EXPECT_THAT(job.stages(), Contains(Property(&v1::JobStage::key, part.key())));
  EXPECT_THAT(to_json(part), Not(HasSubstr("fmax")));
  EXPECT_EQ(top("", product()).results(0).timing().median_us(), job.stages(0).best_us());
}

TEST_F(StagedJobTest, StagesThatArriveWithoutTheirProgramCountOnlyTheirOwnEffort) {
  const v1::Job job = tune(job_request(60, model()));
  // The first stage and the last are one program at two sizes.
  v1::Problem products = product();
  products.clear_sizes();
  start_anew_from(export_archive_of(products));
  const v1::Job part = get(*service_, service_->list_jobs({}).jobs(0));
  const auto stage = std::ranges::find(job.stages(), part.key(), &v1::JobStage::key);
  ASSERT_NE(stage, job.stages().end());
  ASSERT_GT(part.trials_run(), stage->trials_run());
  v1::StartJobRequest request = job_request(100, part.request().problem());
  EXPECT_EQ(plan_job(service_->workshop(), request).remaining().trials(),
            100 - stage->trials_run());
  EXPECT_LT(part.elapsed_seconds(), job.elapsed_seconds());
}

TEST_F(StagedJobTest, ALockOfTheProgramGivesItsBundleWhereNothingIsStored) {
  v1::LockKernelRequest locking;
  *locking.mutable_problem() = model();
  locking.set_trial(tune(job_request(20, model())).best().trial());
  const v1::LockKernelResponse locked = lock_kernel(service_->workshop(), locking);
  database_ += ".next";
  reopen();
  v1::FetchLockedRequest fetching;
  *fetching.mutable_problem() = model();
  *fetching.mutable_recipe() = locked.recipe();
  const v1::Bundle bundle = fetch_locked(service_->workshop(), fetching).bundle();
  EXPECT_EQ(bundle.source(), locked.bundle().source());
  EXPECT_EQ(bundle.manifest().artifact(), locked.bundle().manifest().artifact());
  EXPECT_NE(bundle.source(), compile("", model()).bundle().source());
}

TEST_F(StagedJobTest, ItGivesWayToAnotherUserAndStillSpendsExactlyItsBudget) {
  takes_short_turns_ = true;
  reopen();
  service_->start_resuming();
  machine_.allow_trials(3);
  const v1::Job job = service_->start_job(job_request(40, model()), {"training"});
  watch_until(*service_, job, 3);
  machine_.await_held_trial();
  const v1::Job brief = service_->start_job(job_request(1), {"ci"});
  ASSERT_TRUE(
      testing::eventually([&] { return get(*service_, brief).state() == v1::JOB_STATE_RUNNING; }));
  machine_.allow_trials(1000);
  EXPECT_EQ(watch(*service_, brief).state(), v1::JOB_STATE_SUCCEEDED);
  expect_sound(watch(*service_, job), 40);
}

}  // namespace
}  // namespace tctune::server
