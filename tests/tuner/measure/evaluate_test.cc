#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>
#include <future>

#include "proto/error.h"
#include "tests/driver/stand_in.h"
#include "tests/support/processes.h"
#include "tests/tuner/measure/candidates.h"
#include "tuner/measure/device_opener.h"
#include "tuner/measure/final_ranking.h"

namespace tctune::measure {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::chrono_literals;

// An endless kernel must meet the limit on instructions first, even under a sanitizer.
const DeviceOptions kPatient = {.processes = 1, .emulator_deadline = 10min};
// With no time for a check in full, the sample has to decide alone.
const DeviceOptions kSamplesOnly = {
    .processes = 1, .full_check_limit = 1ms, .emulator_deadline = kPatient.emulator_deadline};

std::unique_ptr<Device> emulator(const DeviceOptions& options = kPatient) {
  return open_device(v1::DEVICE_KIND_EMULATOR, "h100", options);
}

v1::Coverage expect_right(Device& device, const EvaluationRequest& request) {
  const Evaluation evaluation = device.evaluate(request, {});
  EXPECT_TRUE(evaluation.ok()) << evaluation.reason;
  EXPECT_TRUE(evaluation.check.integer_pass());
  EXPECT_LE(evaluation.check.worst_error(), 1);
  EXPECT_GT(evaluation.profile.timing().median_us(), 0);
  EXPECT_EQ(evaluation.profile.launches_size(), request.bundle.manifest().launches_size());
  return evaluation.check.coverage();
}

void expect_failure(Device& device, const EvaluationRequest& request, v1::Outcome outcome,
                    const std::string& reason) {
  const Evaluation evaluation = device.evaluate(request, {});
  EXPECT_EQ(v1::Outcome_Name(evaluation.outcome), v1::Outcome_Name(outcome)) << evaluation.reason;
  EXPECT_THAT(evaluation.reason, HasSubstr(reason));
  EXPECT_FALSE(evaluation.profile.has_timing());
}

// Each fault is followed by a right kernel in the end, which shows that the device recovered.
v1::Coverage expect_tiled_faults_caught(Device& device, int rows, int columns) {
  const std::tuple<std::string, v1::Outcome, std::string> faults[] = {
      {"SKIP_A_THREAD", v1::OUTCOME_WRONG_RESULT, "Y(0, 5) was never written"},
      {"SKIP_A_ROW", v1::OUTCOME_WRONG_RESULT, "never written"},
      {"SKIP_THE_FIRST", v1::OUTCOME_WRONG_RESULT, "Y(0, 0) was never written"},
      {"SKIP_THE_LAST", v1::OUTCOME_WRONG_RESULT, std::to_string(columns - 1) + ") was never"},
      {"WRONG_AT_THE_EDGE", v1::OUTCOME_WRONG_RESULT, std::to_string(columns - 1) + ") is"},
      {"OVERRUN", v1::OUTCOME_FAULT, ""},
      {"WRITE_THE_INPUT", v1::OUTCOME_FAULT, "in0"},
      {"NO_BARRIER", v1::OUTCOME_FAULT, ""},
  };
  for (const auto& [defect, outcome, reason] : faults) {
    SCOPED_TRACE(defect);
    expect_failure(device, tiled_candidate(rows, columns, defect), outcome, reason);
  }
  return expect_right(device, tiled_candidate(rows, columns));
}

v1::Coverage expect_split_faults_caught(Device& device, int rows, int columns) {
  for (const char* defect : {"DROP_A_TERM", "DROP_A_PART", "SKIP_A_PART"}) {
    SCOPED_TRACE(defect);
    expect_failure(device, split_candidate(rows, columns, "+", defect), v1::OUTCOME_WRONG_RESULT,
                   "Y(");
  }
  return expect_right(device, split_candidate(rows, columns, "+"));
}

TEST(Evaluate, CatchesFaultsInFull) {
  const auto device = emulator();
  EXPECT_EQ(expect_tiled_faults_caught(*device, 37, 70), v1::COVERAGE_FULL);
  EXPECT_EQ(expect_split_faults_caught(*device, 200'000, 3), v1::COVERAGE_FULL);
  expect_failure(*device, tiled_candidate(37, 70, "ENDLESS"), v1::OUTCOME_TIMEOUT, "instructions");
  expect_failure(*device, tiled_candidate(37, 70, "UNKNOWN_INSTRUCTION"), v1::OUTCOME_FAULT,
                 "pmevent");
}

TEST(Evaluate, CatchesFaultsInASample) {
  const auto device = emulator(kSamplesOnly);
  EXPECT_EQ(expect_tiled_faults_caught(*device, 1001, 1500), v1::COVERAGE_SAMPLED);
  expect_failure(*device, tiled_candidate(1001, 1500, "ENDLESS"), v1::OUTCOME_TIMEOUT,
                 "instructions");
  EXPECT_EQ(expect_split_faults_caught(*device, 300, 20'001), v1::COVERAGE_SAMPLED);
  EXPECT_EQ(expect_right(*device, split_candidate(300, 20'001, "min")), v1::COVERAGE_SAMPLED);
  expect_failure(*device, split_candidate(300, 20'001, "min", "SKIP_A_PART"),
                 v1::OUTCOME_WRONG_RESULT, "Y(");
}

TEST(Evaluate, CatchesASkippedWriteOfAnyType) {
  const auto device = emulator(kSamplesOnly);
  // The integers are the two poisons themselves.
  const std::array<std::string, 3> cases[] = {{"bool", "bool", "X(i) == X(i)"},
                                              {"int32", "int", "X(i) * 0 - 1"},
                                              {"uint8", "unsigned char", "X(i) * 0 + 126"}};
  for (const auto& [dtype, c_type, value] : cases) {
    SCOPED_TRACE(dtype);
    for (int elements : {1000, 1'000'003}) {
      EXPECT_EQ(expect_right(*device, strided_candidate(elements, dtype, c_type, value)),
                elements == 1000 ? v1::COVERAGE_FULL : v1::COVERAGE_SAMPLED);
      expect_failure(*device, strided_candidate(elements, dtype, c_type, value, "SKIP_A_THREAD"),
                     v1::OUTCOME_WRONG_RESULT, "Y(5) was never written");
    }
  }
}

TEST(Evaluate, RunsAWinnerInFullWhereThatIsAffordable) {
  const auto device = emulator({.processes = 2});
  EvaluationRequest right = tiled_candidate(1001, 2500);
  EvaluationRequest wrong = tiled_candidate(1001, 2500, "SKIP_ONE_INSIDE");
  const Evaluation sampled = device->evaluate(right, {});
  EXPECT_EQ(sampled.check.coverage(), v1::COVERAGE_SAMPLED);
  EXPECT_LT(sampled.check.blocks_run(), 100);
  EXPECT_EQ(sampled.check.blocks_total(), 251 * 40);

  right.thoroughness = wrong.thoroughness = Thoroughness::kFull;
  const Evaluation full = device->evaluate(right, {});
  EXPECT_EQ(full.check.coverage(), v1::COVERAGE_FULL);
  EXPECT_EQ(full.check.blocks_run(), 251 * 40);
  EXPECT_EQ(full.profile.timing().kind(), v1::TIMING_KIND_ESTIMATED);
  EXPECT_NEAR(sampled.profile.timing().median_us() / full.profile.timing().median_us(), 1, 0.05);
  expect_failure(*device, wrong, v1::OUTCOME_WRONG_RESULT, "Y(9, 200) was never written");
  EXPECT_EQ(expect_right(*emulator(kSamplesOnly), right), v1::COVERAGE_SAMPLED);

  wrong.thoroughness = Thoroughness::kSampled;
  wrong.results.clear();
  expect_failure(*device, wrong, v1::OUTCOME_WRONG_RESULT, "Y(9, 200) was never written");
}

TEST(Evaluate, JudgesTheManifestToo) {
  const auto device = emulator();
  const EvaluationRequest right = tiled_candidate(37, 70);
  EvaluationRequest request = right;
  request.bundle.mutable_manifest()->mutable_launches(0)->set_dynamic_shared_bytes(1 << 20);
  expect_failure(*device, request, v1::OUTCOME_INFEASIBLE, "shared memory");
  request = right;
  request.bundle.mutable_manifest()->mutable_tensors(1)->set_role("scratch");
  expect_failure(*device, request, v1::OUTCOME_WRONG_RESULT, "lacks 'out0'");
  request = right;
  request.results[0][0].parts = 2;
  expect_failure(*device, request, v1::OUTCOME_FAULT, "does not fit");
  request = right;
  request.problem.mutable_sizes()->erase("R");
  EXPECT_THROW(device->evaluate(request, {}), InputError);
}

// Children inherit the environment, and so find the stand-in as their driver.
class StandInGpus {
 public:
  explicit StandInGpus(const std::string& targets) {
    if (const char* path = std::getenv("LD_LIBRARY_PATH")) earlier_path_ = path;
    const std::filesystem::path folder = std::filesystem::path(driver_.library()).parent_path();
    setenv("LD_LIBRARY_PATH", folder.c_str(), 1);
    setenv("TCTUNE_STAND_IN_GPU", targets.c_str(), 1);
  }
  ~StandInGpus() {
    setenv("LD_LIBRARY_PATH", earlier_path_.c_str(), 1);
    unsetenv("TCTUNE_STAND_IN_GPU");
  }

 private:
  testing::PrivateStandIn driver_;
  std::string earlier_path_;
};

TEST(Evaluate, CatchesFaultsOnAGpu) {
  const StandInGpus gpus("h100");
  const auto device = open_device(v1::DEVICE_KIND_CUDA, "", {.gpu_deadline = 5min});
  EXPECT_EQ(expect_tiled_faults_caught(*device, 37, 70), v1::COVERAGE_FULL);
  EXPECT_EQ(expect_split_faults_caught(*device, 5000, 3), v1::COVERAGE_FULL);
  const v1::Profile profile = device->profile(tiled_candidate(37, 70).bundle, {});
  EXPECT_EQ(profile.timing().kind(), v1::TIMING_KIND_MEASURED);
}

TEST(Evaluate, AGpuCutsAClearLoserShortButStillChecksIt) {
  const StandInGpus gpus("h100");
  const auto device = open_device(v1::DEVICE_KIND_CUDA, "", {.gpu_deadline = 5min});
  EvaluationRequest request = tiled_candidate(37, 70);
  const v1::Timing alone = device->evaluate(request, {}).profile.timing();
  EXPECT_GE(alone.samples(), 15);
  request.incumbent_us = alone.median_us() / 10;
  const Evaluation loser = device->evaluate(request, {});
  EXPECT_EQ(loser.profile.timing().samples(), 3);
  EXPECT_TRUE(loser.check.integer_pass());
}

TEST(Evaluate, RoundsOnAGpuSeeThroughNoiseAndDrift) {
  const StandInGpus gpus("h100");
  setenv("TCTUNE_STAND_IN_NOISE", "0.03", 1);
  setenv("TCTUNE_STAND_IN_DRIFT", "0.5", 1);
  const auto device = open_device(v1::DEVICE_KIND_CUDA, "", {.gpu_deadline = 5min});
  const EvaluationRequest quick = split_candidate(64, 3, "+");
  v1::Bundle slow = quick.bundle;  // does its last step twice
  *slow.mutable_manifest()->add_launches() = quick.bundle.manifest().launches(1);
  const Rounds rounds =
      device->time_in_rounds(quick.problem, {slow, slow, quick.bundle, quick.bundle}, {});
  unsetenv("TCTUNE_STAND_IN_NOISE");
  unsetenv("TCTUNE_STAND_IN_DRIFT");
  ASSERT_EQ(rounds.outcome, v1::OUTCOME_OK) << rounds.reason;
  const auto [fastest, slowest] = std::ranges::minmax(rounds.series[2].samples_us);
  EXPECT_GT(slowest / fastest, 1.3);
  EXPECT_EQ(rounds.series[2].timing.samples(), 60);
  const FinalRanking ranking = rank_rounds(rounds.series);
  EXPECT_GE(ranking.winner, 2);
  EXPECT_THAT(ranking.tied,
              ::testing::ElementsAre(false, false, ranking.winner == 3, ranking.winner == 2));
  EXPECT_EQ(rank_rounds(std::span(rounds.series).first(2)).winner, 0);
}

TEST(Evaluate, AFaultInTheRoundsNamesItsBundleAndCostsOneChild) {
  const StandInGpus gpus("h100");
  const auto device = open_device(v1::DEVICE_KIND_CUDA, "", {.gpu_deadline = 5min});
  const EvaluationRequest right = tiled_candidate(37, 70);
  const Rounds rounds = device->time_in_rounds(
      right.problem, {right.bundle, tiled_candidate(37, 70, "NO_BARRIER").bundle}, {});
  EXPECT_EQ(rounds.outcome, v1::OUTCOME_FAULT);
  EXPECT_EQ(rounds.culprit, 1);
  expect_right(*device, right);
}

TEST(Evaluate, AGpuThatNeverAnswersIsATimeout) {
  const StandInGpus gpus("h100");
  const auto device = open_device(v1::DEVICE_KIND_CUDA, "", {.gpu_deadline = 500ms});
  expect_failure(*device, tiled_candidate(37, 70, "ENDLESS"), v1::OUTCOME_TIMEOUT, "no answer");
  EXPECT_TRUE(testing::find_children("cuda").empty());
}

TEST(OpenDevice, TakesTheGpuThatMatchesTheTarget) {
  const StandInGpus gpus("a100,l4");
  const v1::DeviceInfo first = open_device(v1::DEVICE_KIND_AUTO, "")->info();
  EXPECT_EQ(first.kind(), v1::DEVICE_KIND_CUDA);
  EXPECT_EQ(first.target().name(), "a100");
  EXPECT_EQ(first.notice(), "");
  EXPECT_EQ(open_device(v1::DEVICE_KIND_CUDA, "L4")->info().target().name(), "l4");

  const v1::DeviceInfo other = open_device(v1::DEVICE_KIND_AUTO, "t4")->info();
  EXPECT_EQ(other.kind(), v1::DEVICE_KIND_EMULATOR);
  EXPECT_EQ(other.target().name(), "t4");
  EXPECT_THAT(other.notice(), HasSubstr("(target l4)"));
  EXPECT_THAT([] { open_device(v1::DEVICE_KIND_CUDA, "t4"); },
              ThrowsMessage<InputError>(HasSubstr("no GPU matches the target t4")));
  EXPECT_THAT([] { open_device(v1::DEVICE_KIND_AUTO, "z80"); },
              ThrowsMessage<InputError>(HasSubstr("z80")));
  EXPECT_EQ(describe_machine().gpus.size(), 2);
}

TEST(OpenDevice, SaysWhenThereIsNoGpu) {
  const StandInGpus gpus("none");
  const v1::DeviceInfo info = open_device(v1::DEVICE_KIND_UNSPECIFIED, "")->info();
  EXPECT_EQ(info.kind(), v1::DEVICE_KIND_EMULATOR);
  EXPECT_EQ(info.target().name(), "h100");
  EXPECT_THAT(info.notice(), HasSubstr("no GPU was found"));
  EXPECT_EQ(emulator()->info().notice(), "");
  EXPECT_THROW(open_device(v1::DEVICE_KIND_CUDA, ""), InputError);
  EXPECT_THROW(open_device(v1::DEVICE_KIND_CPU, ""), InputError);
  const Machine machine = describe_machine();
  EXPECT_NE(machine.gpu_problem, "");
  EXPECT_NE(machine.nvrtc.version, "");
}

pid_t wait_for_child(std::string_view role) {
  EXPECT_TRUE(testing::eventually([&] { return !testing::find_children(role).empty(); }));
  return testing::find_children(role).at(0);
}

TEST(Evaluate, AChildKilledFromOutsideCostsNoTrial) {
  const auto device = emulator();
  const EvaluationRequest right = tiled_candidate(37, 70);
  expect_right(*device, right);
  const pid_t child = wait_for_child("emulator");
  kill(child, SIGSTOP);
  auto interrupted = std::async([&] { expect_right(*device, right); });
  EXPECT_EQ(interrupted.wait_for(200ms), std::future_status::timeout);
  kill(child, SIGKILL);
  interrupted.get();
}

TEST(Evaluate, TwoKilledChildrenCostOneTrial) {
  const auto device = emulator();
  const EvaluationRequest right = tiled_candidate(37, 70);
  const EvaluationRequest endless = tiled_candidate(37, 70, "ENDLESS");
  auto killed = std::async([&] { return device->evaluate(endless, {}); });
  while (killed.wait_for(1ms) == std::future_status::timeout) {
    for (const pid_t child : testing::find_children("emulator")) kill(child, SIGKILL);
  }
  const Evaluation verdict = killed.get();
  EXPECT_EQ(verdict.outcome, v1::OUTCOME_FAULT);
  EXPECT_THAT(verdict.reason, HasSubstr("signal 9"));
  EXPECT_TRUE(verdict.presumed);

  // The reference outlives the process that made it.
  kill(wait_for_child("halide"), SIGKILL);
  expect_right(*device, right);
  EXPECT_TRUE(testing::find_children("halide").empty());

  kill(wait_for_child("emulator"), SIGSTOP);
  std::stop_source stop;
  auto stopped = std::async([&] { device->evaluate(right, stop.get_token()); });
  EXPECT_EQ(stopped.wait_for(100ms), std::future_status::timeout);
  stop.request_stop();
  EXPECT_THROW(stopped.get(), CancelledError);
  for (pid_t stuck : testing::find_children("emulator")) kill(stuck, SIGCONT);
  expect_right(*device, right);
}

// With Halide's process gone, a second reference could only be made by starting another.
TEST(Evaluate, OneReferenceServesEveryTrialRoundAndDevice) {
  const StandInGpus gpus("h100");
  const DeviceOpener open = make_device_opener({.processes = 2, .gpu_deadline = 5min});
  const auto gpu = open(v1::DEVICE_KIND_CUDA, "");
  EvaluationRequest request = tiled_candidate(37, 70);
  expect_right(*gpu, request);
  kill(wait_for_child("halide"), SIGKILL);
  ASSERT_TRUE(testing::eventually([] { return testing::find_children("halide").empty(); }));

  expect_failure(*gpu, tiled_candidate(37, 70, "OVERRUN"), v1::OUTCOME_FAULT, "");
  EXPECT_EQ(gpu->time_in_rounds(request.problem, {request.bundle}, {}).outcome, v1::OUTCOME_OK);
  request.thoroughness = Thoroughness::kFull;
  expect_right(*open(v1::DEVICE_KIND_EMULATOR, "h100"), request);
  EXPECT_TRUE(testing::find_children("halide").empty());
  expect_right(*gpu, tiled_candidate(38, 70));
  EXPECT_EQ(testing::find_children("halide").size(), 1);
}

TEST(Evaluate, AHungChildCostsOneTrial) {
  const auto device = emulator({.processes = 1, .emulator_deadline = 5s});
  const EvaluationRequest right = tiled_candidate(37, 70);
  expect_right(*device, right);
  kill(wait_for_child("emulator"), SIGSTOP);
  expect_failure(*device, right, v1::OUTCOME_TIMEOUT, "no answer");
  expect_right(*device, right);
}

TEST(Evaluate, ALostReferenceIsAnErrorAndNotAVerdict) {
  const auto device = emulator();
  const EvaluationRequest right = tiled_candidate(37, 70);
  auto lost = std::async([&] { device->evaluate(right, {}); });
  kill(wait_for_child("halide"), SIGKILL);
  EXPECT_THAT([&] { lost.get(); }, ThrowsMessage<std::runtime_error>(HasSubstr("CPU reference")));
  expect_right(*device, right);
}

}  // namespace
}  // namespace tctune::measure
