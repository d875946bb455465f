#include "tests/bench/service/population.h"

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <random>

#include "client/cpp/client.h"
#include "codegen/target.h"
#include "db/jobs.h"
#include "db/rows.h"
#include "proto/digest.h"
#include "server/job_request.h"
#include "server/presenter.h"
#include "tests/bench/service/served.h"

namespace tctune::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::array kPrograms = {
    "def matmul(float(M, K) A, float(K, N) B) -> (C) {\n"
    "  C(m, n) +=! A(m, k) * B(k, n)\n}\n",
    "def softmax(float(M, N) X) -> (Y) {\n"
    "  Peak(m) max=! X(m, n)\n"
    "  Norm(m) +=! exp(X(m, n) - Peak(m))\n"
    "  Y(m, n) = exp(X(m, n) - Peak(m)) / Norm(m)\n}\n",
    "def layer_norm(float(M, N) X, float(N) Gain, float(N) Bias) -> (Y) {\n"
    "  Mean(m) +=! X(m, n) / N\n"
    "  Variance(m) +=! d * d / N where d = X(m, n) - Mean(m)\n"
    "  Y(m, n) = (X(m, n) - Mean(m)) * rsqrt(Variance(m) + 1e-5) * Gain(n) + Bias(n)\n}\n",
};
constexpr int kProgramCount = kPrograms.size();
constexpr int kRealTrials = 8;
constexpr int kLeastRows = 64;

// What a real job left for one program.
struct Sample {
  v1::Job job;
  db::Ranking ranking;
  std::vector<db::StoredTrial> results;
  v1::Bundle best;
};

std::vector<Sample> tune_samples(const fs::path& path) {
  if (!fs::exists(path)) {
    const Served server(path);
    const client::Client client = client::Client::connect(server.address());
    for (int number = 0; number < kProgramCount; ++number) {
      v1::StartJobRequest request;
      *request.mutable_problem() = numbered_problem(number);
      request.set_device(v1::DEVICE_KIND_EMULATOR);
      request.set_target("h100");
      request.set_trials(kRealTrials);
      client.wait_for_job(client.start_job(request).job());
    }
  }
  db::Database database(path);
  db::Transaction transaction = database.read();
  std::vector<Sample> samples;
  for (int id = 1; id <= kProgramCount; ++id) {
    Sample& sample = samples.emplace_back();
    sample.ranking = db::get_ranking(transaction, id);
    sample.job = db::description_of_job(transaction, id);
    sample.results = db::best_results(transaction, id, kRealTrials);
    sample.best = db::find_bundle(transaction, sample.results.at(0).trial.id()).value();
  }
  return samples;
}

// One job of made-up trials.
struct Plan {
  v1::DeviceInfo device;
  db::Toolchain toolchain;
  int trials = kTrialsPerProblem;
  bool keeps_bundle = true;
  bool varies = false;  // its copies have options of their own, and fail in several ways
};

Plan plan_like(const Sample& sample) {
  return {.device = sample.job.device(), .toolchain = sample.ranking.conditions.toolchain};
}

void vary_options(std::mt19937& random, v1::Options& options) {
  const auto power_of_two = [&](int least, int choices) { return least << (random() % choices); };
  options.set_unroll(power_of_two(1, 5));
  options.set_vector_width(power_of_two(1, 3));
  for (int32_t& extent : *options.mutable_tile()) extent = power_of_two(16, 4);
}

void mark_as_measured(const v1::DeviceInfo& device, v1::Timing& timing) {
  timing.set_kind(v1::TIMING_KIND_MEASURED);
  timing.set_gpu(device.target().model());
  timing.set_driver_version(device.driver_version());
  timing.set_method(device.timing_method());
  timing.set_samples(30);
  timing.set_low_us(timing.median_us() * 0.9);
  timing.set_high_us(timing.median_us() * 1.1);
}

void mark_as_failed(int way, std::mt19937& random, v1::Trial& trial) {
  trial.clear_profile();
  trial.clear_check();
  trial.set_outcome(way == 0 ? v1::OUTCOME_TIMEOUT : v1::OUTCOME_INFEASIBLE);
  if (way == 0) trial.set_reason("it did not finish in time");
  if (way == 1) trial.set_reason(fmt::format("it needs {} bytes of shared memory", random() >> 12));
  if (way == 2) trial.set_reason(fmt::format("a block has {} threads", 1025 + random() % 1000));
}

// The real results come first, and their copies are slower and have other sources.
LongJob add_problem(db::Transaction& transaction, int number, const Sample& sample,
                    const Plan& plan) {
  const server::Presenter presenter(numbered_problem(number));
  db::TrialOrigin origin = {.toolchain = plan.toolchain};
  origin.ranking = db::open_ranking(transaction, server::problem_row(presenter), plan.device,
                                    origin.toolchain, 1, sample.ranking.default_source_hash);
  v1::Job job = sample.job;
  *job.mutable_request()->mutable_problem() = presenter.problem();
  job.mutable_request()->set_trials(plan.trials);
  job.mutable_request()->set_target(plan.device.target().name());
  job.mutable_request()->set_device(plan.device.kind());
  *job.mutable_device() = plan.device;
  job.set_key(presenter.program().key);
  origin.job = db::add_job(transaction, {.name = "population"}, origin.ranking, job);
  db::begin_job(transaction, origin.job, origin.ranking);

  // Under another driver, a job's copies are other kernels.
  std::mt19937 random(number + std::atoi(plan.device.driver_version().c_str()));
  const double best_us = sample.results.front().trial.profile().timing().median_us() *
                         presenter.problem().sizes().at("M") / kLeastRows;
  for (int i = 0; i < plan.trials; ++i) {
    v1::Trial trial = sample.results[i % sample.results.size()].trial;
    if (i >= std::ssize(sample.results)) {
      trial.set_source_hash(sha256_hex(std::to_string(random())));
      trial.set_is_default(false);
      if (plan.varies) {
        trial.set_artifact(trial.source_hash());
        vary_options(random, *trial.mutable_options());
      }
    }
    v1::Timing& timing = *trial.mutable_profile()->mutable_timing();
    timing.set_median_us(best_us *
                         (i == 0 ? 1 : std::uniform_real_distribution(1.01, 5.0)(random)));
    if (plan.varies && i == 1) timing.set_median_us(best_us * 1.005);  // a tie, if it is measured
    timing.set_low_us(timing.median_us());
    timing.set_high_us(timing.median_us());
    if (plan.device.kind() == v1::DEVICE_KIND_CUDA) mark_as_measured(plan.device, timing);
    if (i % 10 == 9) mark_as_failed(plan.varies ? i / 10 % 3 : 0, random, trial);
    const int64_t id = db::insert_trial(transaction, origin, trial, transaction.now());
    if (i == 0 && plan.keeps_bundle) db::offer_bundle(transaction, origin.ranking, id, sample.best);
  }
  db::end_job(transaction, origin.job, v1::JOB_STATE_SUCCEEDED);
  return {origin.job, job.key()};
}

// The file is there only once it is whole.
void make_database(const fs::path& path, int problems,
                   const std::function<void(db::Transaction&, int number)>& add) {
  const fs::path unfinished = path.string() + ".part";
  for (const char* ending : {"", "-wal", "-shm"}) fs::remove(unfinished.string() + ending);
  {
    db::Database database(unfinished);
    db::Transaction transaction = database.write();
    transaction->run_script("PRAGMA cache_size = -65536; PRAGMA temp_store = MEMORY");
    for (int number = 0; number < problems; ++number) {
      add(transaction, number);
      if (number % 100 == 99) transaction.commit_and_continue();
    }
    transaction.commit();
  }
  fs::rename(unfinished, path);
}

}  // namespace

v1::Problem numbered_problem(int number) {
  v1::Problem problem;
  problem.set_source(kPrograms[number % kProgramCount]);
  auto& sizes = *problem.mutable_sizes();
  sizes["M"] = kLeastRows + number / kProgramCount;
  sizes["N"] = 128;
  if (number % kProgramCount == 0) sizes["K"] = 64;
  return problem;
}

fs::path populated_database(const fs::path& folder, int problems) {
  fs::path path = folder / fmt::format("{}-problems.db", problems);
  if (fs::exists(path)) return path;
  fmt::print(stderr, "Making {}\n", path.string());
  const std::vector<Sample> samples = tune_samples(folder / "samples.db");
  make_database(path, problems, [&](db::Transaction& transaction, int number) {
    const Sample& sample = samples[number % kProgramCount];
    add_problem(transaction, number, sample, plan_like(sample));
  });
  return path;
}

LongJob fill_library(const fs::path& path, int problems, int trials) {
  if (fs::exists(path)) throw std::runtime_error(path.string() + " already exists");
  const std::vector<Sample> samples = tune_samples(path.parent_path() / "samples.db");
  v1::DeviceInfo gpu;
  gpu.set_kind(v1::DEVICE_KIND_CUDA);
  *gpu.mutable_target() = codegen::find_target("a100");
  gpu.mutable_target()->set_model("A100 with made-up times");
  gpu.set_timing_method("made up");
  LongJob long_job;
  make_database(path, problems, [&](db::Transaction& transaction, int number) {
    const Sample& sample = samples[number % kProgramCount];
    Plan plan = plan_like(sample);
    plan.trials = 12;
    plan.keeps_bundle = number < 30;
    plan.varies = true;
    Plan measured = plan;
    measured.device = gpu;
    for (const auto& [every, driver] : {std::pair(8, "550.54"), {4, "570.86"}}) {
      measured.device.set_driver_version(driver);
      if (number % every == 0) add_problem(transaction, number, sample, measured);
    }
    if (number == 0) plan.trials = trials;
    const LongJob job = add_problem(transaction, number, sample, plan);
    if (number == 0) long_job = job;
  });
  return long_job;
}

}  // namespace tctune::bench
