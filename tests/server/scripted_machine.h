#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <random>

#include "proto/error.h"
#include "proto/json.h"
#include "server/service.h"
#include "tests/support/files.h"

namespace tctune::server {

v1::Problem matmul(int rows = 96);
// The same problem under other names.
v1::Problem renamed_matmul();

// A request for `problem`, with the other fields given as JSON.
template <typename Request>
Request request_for(const v1::Problem& problem, const std::string& fields) {
  Request request;
  parse_json("{" + fields + "}", "fields", request);
  request.mutable_problem()->MergeFrom(problem);
  return request;
}

// A compiler and devices that do no work and that a test can steer, for use with the real front
// end, generator and search. A kernel's time follows from its source.
class ScriptedMachine {
 public:
  ServiceOptions service_options(const std::filesystem::path& database);

  // Lets this many more trials run. The rest wait.
  void allow_trials(int count);
  // Returns once a trial is waiting.
  void await_held_trial();
  // Returns once none is.
  void await_no_held_trial();

  // Set these while no job runs.
  std::string gpu;  // the name of its target; empty for none
  int cores = 0;    // none leaves the search one thread, so that trials take their turns in order
  std::string driver = "550";
  std::string nvrtc = "13.0";
  std::string model = "model-1";  // the emulator's timing method
  v1::Outcome outcome = v1::OUTCOME_OK;
  bool presumed = false;          // of a fault, as in measure::Evaluation
  bool hold_full_checks = false;  // whether they wait their turn as trials do
  std::string breakdown;          // if not empty, devices throw it

  // In place of the times that follow from a hash.
  std::function<double(const std::string& source)> true_time;
  // The GPU multiplies a time by its compiler's cost, by `level` and by seeded noise of this
  // relative size. Each trial then multiplies the level by `drift`.
  std::map<std::string, double> cost_of_nvrtc;
  double level = 1;
  double noise = 0;
  double drift = 1;
  std::optional<size_t> culprit;  // of rounds that fail

  std::atomic<int> failing_rounds = 0;
  std::atomic<int> rounds_held = 0;
  std::atomic<double> last_incumbent_us = 0;
  std::atomic<int> failing_full_checks = 0;  // how many of the next ones fail
  std::atomic<int> compilations = 0;
  std::atomic<int> evaluations = 0;
  std::atomic<int> estimates = 0;  // those of the evaluations that were the emulator's

 private:
  class Compiler;
  class Device;

  void take_turn(const std::stop_token& stop);
  double sample(const v1::Bundle& bundle, bool measured);

  std::mutex gpu_mutex_;
  std::mt19937 random_;
  std::map<std::string, std::string> first_sources_;  // by problem
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int allowed_ = 1 << 30;
  int held_ = 0;
};

class ServiceTest : public ::testing::Test {
 protected:
  // Another service on the same database, as another process would have.
  std::unique_ptr<Service> open_service(JobQueueOptions jobs = {},
                                        const std::optional<Limits>& limits = {});

  static v1::StartJobRequest job_request(int trials, const v1::Problem& problem = matmul());
  static v1::Job get(Service& service, const v1::Job& job, const Caller& caller = {});
  static v1::Job cancel(Service& service, const v1::Job& job, const Caller& caller = {});
  // Both return the last that the watch sent. The second stops once the job has run `trials`.
  static v1::Job watch(Service& service, const v1::Job& job);
  static v1::Job watch_until(Service& service, const v1::Job& job, int trials);

  v1::Job tune(const v1::StartJobRequest& request);
  // A job that has committed three trials and is held in its fourth.
  v1::Job start_and_hold(Service& service, int trials, const Caller& caller = {});
  // Waits for the job to end.
  std::vector<v1::Trial> trials_of(const v1::Job& job, int64_t after = 0);

  // These take their fields as request_for does.
  v1::Job tune_with(const std::string& fields, const v1::Problem& problem = matmul());
  v1::TopKResponse top(const std::string& fields = "", const v1::Problem& problem = matmul());
  v1::FetchKernelResponse fetch(const std::string& fields = "",
                                const v1::Problem& problem = matmul());
  v1::FetchKernelResponse fetch_trial(int64_t trial, const v1::Problem& problem = matmul());
  v1::CompileResponse compile(const std::string& fields = "",
                              const v1::Problem& problem = matmul());

  void change_database(const std::string& sql);

  testing::TemporaryDirectory folder_;
  std::filesystem::path database_ = folder_.path() / "data" / "tctune.db";
  ScriptedMachine machine_;
  std::unique_ptr<Service> service_ = open_service();
};

template <typename Error>
auto fails_with(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

}  // namespace tctune::server
