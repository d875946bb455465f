#include "tests/server/scripted_machine.h"

#include <algorithm>
#include <cmath>

#include "proto/digest.h"
#include "tuner/measure/target_description.h"

namespace tctune::server {
namespace {

v1::Problem problem_of(const std::string& source, const std::map<std::string, int64_t>& sizes) {
  v1::Problem problem;
  problem.set_source(source);
  problem.mutable_sizes()->insert(sizes.begin(), sizes.end());
  return problem;
}

}  // namespace

v1::Problem matmul(int rows) {
  return problem_of(
      "def matmul(float(M, K) A, float(K, N) B) -> (C) { C(m, n) +=! A(m, k) * B(k, n) }",
      {{"M", rows}, {"K", 32}, {"N", 64}});
}

v1::Problem renamed_matmul() {
  return problem_of(
      "# A dense layer.\ndef dense(float(Rows, Depth) X,\n  float(Depth, Columns) W) -> (Y) {\n"
      "  Y(r, c) +=! X(r, d) * W(d, c)\n}\n",
      {{"Rows", 96}, {"Depth", 32}, {"Columns", 64}});
}

class ScriptedMachine::Compiler : public compile::Compiler {
 public:
  explicit Compiler(ScriptedMachine& machine) : machine_(machine) {}

  compile::Compilation compile(v1::Bundle bundle, v1::Numerics, std::stop_token) override {
    ++machine_.compilations;
    v1::Manifest& manifest = *bundle.mutable_manifest();
    manifest.mutable_versions()->set_nvrtc(machine_.nvrtc);
    manifest.set_artifact(sha256_hex(machine_.nvrtc + bundle.source()));
    bundle.set_ptx("ptx of " + manifest.artifact());
    bundle.set_cubin("cubin of " + manifest.artifact());
    return {.outcome = v1::OUTCOME_OK, .bundle = std::move(bundle)};
  }

  compile::NvrtcInfo nvrtc() override { return {.version = machine_.nvrtc}; }
  int concurrency() const override { return machine_.cores; }

 private:
  ScriptedMachine& machine_;
};

class ScriptedMachine::Device : public measure::Device {
 public:
  Device(ScriptedMachine& machine, v1::DeviceKind kind, const std::string& target)
      : machine_(machine) {
    const bool on_gpu = kind != v1::DEVICE_KIND_EMULATOR && !machine.gpu.empty() &&
                        (target.empty() || target == machine.gpu);
    if (kind == v1::DEVICE_KIND_CUDA && !on_gpu) throw InputError("no GPU");
    info_.set_kind(on_gpu ? v1::DEVICE_KIND_CUDA : v1::DEVICE_KIND_EMULATOR);
    *info_.mutable_target() = measure::resolve_target(on_gpu           ? machine.gpu
                                                      : target.empty() ? "h100"
                                                                       : target);
    if (on_gpu) info_.set_driver_version(machine.driver);
    info_.set_timing_method(on_gpu ? "events" : machine.model);
  }

  v1::DeviceInfo info() const override { return info_; }
  int concurrency() const override { return 1; }

  measure::Evaluation evaluate(const measure::EvaluationRequest& request,
                               std::stop_token stop) override {
    const bool full = request.thoroughness == measure::Thoroughness::kFull;
    if (!full || machine_.hold_full_checks) machine_.take_turn(stop);
    ++machine_.evaluations;
    if (!is_gpu()) ++machine_.estimates;
    if (!machine_.breakdown.empty()) throw std::runtime_error(machine_.breakdown);
    if (machine_.outcome != v1::OUTCOME_OK) {
      return {.outcome = machine_.outcome,
              .reason = "it is scripted to fail",
              .presumed = machine_.presumed};
    }
    if (full && machine_.failing_full_checks > 0) {
      --machine_.failing_full_checks;
      return {v1::OUTCOME_WRONG_RESULT, "an inner block is wrong"};
    }
    measure::Evaluation evaluation = {.outcome = v1::OUTCOME_OK};
    evaluation.check.set_coverage(full || is_gpu() ? v1::COVERAGE_FULL : v1::COVERAGE_SAMPLED);
    machine_.last_incumbent_us = request.incumbent_us.value_or(0);
    const std::lock_guard lock(machine_.gpu_mutex_);
    *evaluation.profile.mutable_timing() = summarize({machine_.sample(request.bundle, is_gpu())});
    machine_.level *= machine_.drift;
    v1::Counters& counters = *evaluation.profile.add_launches()->mutable_counters();
    (*counters.mutable_tensor_sectors())[request.bundle.manifest().tensors(0).name()] = 7;
    return evaluation;
  }

  std::vector<v1::TensorData> run(const v1::Bundle&, const std::vector<v1::TensorData>&,
                                  std::stop_token) override {
    return {};
  }

  v1::Profile profile(const v1::Bundle&, std::stop_token) override { return {}; }

  measure::Rounds time_in_rounds(const v1::Problem&, const std::vector<v1::Bundle>& bundles,
                                 const std::stop_token&) override {
    ++machine_.rounds_held;
    if (machine_.failing_rounds > 0) {
      --machine_.failing_rounds;
      return {v1::OUTCOME_FAULT, "it is scripted to fail", machine_.culprit};
    }
    const std::lock_guard lock(machine_.gpu_mutex_);
    measure::Rounds rounds = {.outcome = v1::OUTCOME_OK};
    for (const v1::Bundle& bundle : bundles) {
      std::vector<double> samples(60);
      for (double& sample : samples) sample = machine_.sample(bundle, true);
      rounds.series.push_back({summarize(samples), samples});
    }
    return rounds;
  }

 private:
  bool is_gpu() const { return info_.kind() == v1::DEVICE_KIND_CUDA; }

  v1::Timing summarize(std::vector<double> samples) const {
    std::ranges::sort(samples);
    v1::Timing timing;
    timing.set_kind(is_gpu() ? v1::TIMING_KIND_MEASURED : v1::TIMING_KIND_ESTIMATED);
    timing.set_driver_version(info_.driver_version());
    timing.set_low_us(samples[samples.size() * 3 / 8]);
    timing.set_median_us(samples[samples.size() / 2]);
    timing.set_high_us(samples[samples.size() * 5 / 8]);
    return timing;
  }

  ScriptedMachine& machine_;
  v1::DeviceInfo info_;
};

ServiceOptions ScriptedMachine::service_options(const std::filesystem::path& database) {
  return {.database = database,
          .limits = {.job_trials = 0},
          .compiler = std::make_shared<Compiler>(*this),
          .open_device = [this](v1::DeviceKind kind, const std::string& target) {
            return std::make_unique<Device>(*this, kind, target);
          }};
}

// Left to the hash, every measurement is slower than every estimate, and a problem's first kernel
// is its slowest, so that a search gains whatever source the generator writes.
double ScriptedMachine::sample(const v1::Bundle& bundle, bool measured) {
  const std::string digest = sha256_hex(bundle.source());
  const bool is_first =
      first_sources_.emplace(bundle.manifest().key(), digest).first->second == digest;
  const int hash = is_first ? 20'000'000 : std::stoi(digest.substr(0, 6), nullptr, 16);
  const double time_us = true_time ? true_time(bundle.source()) : (measured ? 100 : 1) + hash / 1e6;
  if (!measured) return time_us;
  const double cost = cost_of_nvrtc.emplace(bundle.manifest().versions().nvrtc(), 1).first->second;
  return time_us * cost * level * std::exp(noise * std::normal_distribution()(random_));
}

void ScriptedMachine::allow_trials(int count) {
  const std::lock_guard lock(mutex_);
  allowed_ = count;
  changed_.notify_all();
}

void ScriptedMachine::await_held_trial() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return held_ > 0 && allowed_ == 0; });
}

void ScriptedMachine::await_no_held_trial() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return held_ == 0; });
}

void ScriptedMachine::take_turn(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  ++held_;
  changed_.notify_all();
  const bool allowed = changed_.wait(lock, stop, [this] { return allowed_ > 0; });
  --held_;
  changed_.notify_all();
  if (!allowed) throw CancelledError();
  --allowed_;
}

std::unique_ptr<Service> ServiceTest::open_service(JobQueueOptions jobs,
                                                   const std::optional<Limits>& limits) {
  ServiceOptions options = machine_.service_options(database_);
  options.jobs = jobs;
  options.limits = limits.value_or(options.limits);
  return std::make_unique<Service>(options);
}

v1::StartJobRequest ServiceTest::job_request(int trials, const v1::Problem& problem) {
  v1::StartJobRequest request;
  *request.mutable_problem() = problem;
  request.set_trials(trials);
  return request;
}

v1::Job ServiceTest::get(Service& service, const v1::Job& job, const Caller& caller) {
  v1::GetJobRequest request;
  request.set_job(job.job());
  return service.get_job(request, caller);
}

v1::Job ServiceTest::cancel(Service& service, const v1::Job& job, const Caller& caller) {
  v1::CancelJobRequest request;
  request.set_job(job.job());
  return service.cancel_job(request, caller);
}

v1::Job ServiceTest::watch(Service& service, const v1::Job& job) {
  return watch_until(service, job, 1 << 30);
}

v1::Job ServiceTest::watch_until(Service& service, const v1::Job& job, int trials) {
  v1::WatchJobRequest request;
  request.set_job(job.job());
  v1::Job last;
  std::stop_source enough;
  const auto receive = [&](const v1::WatchJobResponse& step) {
    last = step.job();
    if (last.trials_run() >= trials) enough.request_stop();
  };
  try {
    service.watch_job(request, receive, enough.get_token());
  } catch (const CancelledError&) {
    EXPECT_TRUE(enough.stop_requested());
  }
  return last;
}

v1::Job ServiceTest::tune(const v1::StartJobRequest& request) {
  return watch(*service_, service_->start_job(request));
}

std::vector<v1::Trial> ServiceTest::trials_of(const v1::Job& job, int64_t after) {
  v1::WatchJobRequest request;
  request.set_job(job.job());
  request.set_after_trial(after);
  std::vector<v1::Trial> trials;
  service_->watch_job(request, [&](const v1::WatchJobResponse& step) {
    trials.insert(trials.end(), step.trials().begin(), step.trials().end());
  });
  return trials;
}

v1::Job ServiceTest::tune_with(const std::string& fields, const v1::Problem& problem) {
  return tune(request_for<v1::StartJobRequest>(problem, fields));
}

v1::TopKResponse ServiceTest::top(const std::string& fields, const v1::Problem& problem) {
  return service_->top_k(request_for<v1::TopKRequest>(problem, fields));
}

v1::FetchKernelResponse ServiceTest::fetch(const std::string& fields, const v1::Problem& problem) {
  return service_->fetch_kernel(request_for<v1::FetchKernelRequest>(problem, fields));
}

v1::FetchKernelResponse ServiceTest::fetch_trial(int64_t trial, const v1::Problem& problem) {
  return fetch(R"("trial": )" + std::to_string(trial), problem);
}

v1::CompileResponse ServiceTest::compile(const std::string& fields, const v1::Problem& problem) {
  return service_->compile(request_for<v1::CompileRequest>(problem, fields));
}

v1::Job ServiceTest::start_and_hold(Service& service, int trials, const Caller& caller) {
  machine_.allow_trials(3);
  const v1::Job job = service.start_job(job_request(trials), caller);
  watch_until(service, job, 3);
  machine_.await_held_trial();
  return get(service, job, caller);
}

void ServiceTest::change_database(const std::string& sql) {
  db::Database database(database_);
  db::Transaction transaction = database.write();
  transaction->run_script(sql);
  transaction.commit();
}

}  // namespace tctune::server
