// Tuning, and what other processes then find.
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <numeric>
#include <set>
#include <sstream>

#include "client/cpp/client.h"
#include "tests/e2e/shell.h"

namespace tctune::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

const std::string kEndlessTune = "tune " + kMatmul + " --time 1h --json";
const std::string kFirstResult = R"(best (\S+))";  // in a line of progress

void expect_no_bad_candidate(const v1::Job& job) {
  EXPECT_EQ(job.outcomes().at("ok") + job.outcomes().at("infeasible"), job.trials_run())
      << to_json(job);
}

// On PATH, or where deploy/setup.sh puts it. Empty if it is in neither place.
std::filesystem::path find_grpcurl() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
  };
  std::string cache = variable("XDG_CACHE_HOME");
  if (cache.empty()) cache = variable("HOME") + "/.cache";
  std::istringstream folders(variable("PATH") + ":" + cache + "/tctune/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path program = std::filesystem::absolute(folder + "/grpcurl");
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

using Tuning = ShellTest;

TEST_F(Tuning, LeavesResultsThatOtherProcessesListFetchAndRun) {
  const Finished tuned = tctune("tune " + kMatmul + " --trials 4 --out best --json");
  ASSERT_EQ(tuned.status, 0) << tuned;
  EXPECT_THAT(tuned.errors, HasSubstr("emulator"));
  const auto job = parse<v1::Job>(tuned.output);
  EXPECT_EQ(job.trials_run(), 4);
  EXPECT_THAT(job.outcomes(),
              UnorderedElementsAre(Key("ok"), Key("infeasible"), Key("compile_error"),
                                   Key("wrong_result"), Key("fault"), Key("timeout")));
  expect_no_bad_candidate(job);
  EXPECT_EQ(job.best().timing().kind(), v1::TIMING_KIND_ESTIMATED);
  EXPECT_EQ(manifest_of("best").artifact(), job.best().artifact());
  EXPECT_EQ(manifest_of("best").check().coverage(), v1::COVERAGE_FULL);
  EXPECT_EQ(manifest_of("best").check().warning(), "");

  const auto top = ask<v1::TopKResponse>("top " + kMatmul + " -k 2");
  ASSERT_EQ(top.results_size(), 2);
  EXPECT_EQ(top.results(0).artifact(), job.best().artifact());
  EXPECT_LE(top.results(0).timing().median_us(), top.results(1).timing().median_us());

  succeed("fetch " + kMatmul + " --rank 2 --out second");
  EXPECT_EQ(manifest_of("second").artifact(), top.results(1).artifact());
  succeed("run second --out from_bundle " + kMatmulInputs);
  EXPECT_EQ(load("from_bundle/C.npy"), product());
  EXPECT_EQ(ask<v1::RunResponse>("run matmul.tc --out from_program " + kMatmulInputs).origin(),
            v1::KERNEL_ORIGIN_STORED);
  EXPECT_EQ(load("from_program/C.npy"), product());

  expect_failure("fetch " + kMatmul + " --rank 9 --out none", 3, "9");
  expect_failure("fetch " + kMatmul + " --target a100 --out none", 3, "h100");
  expect_failure("fetch " + kMatmul + " --numerics fast --out none", 3, "strict");
  expect_failure("top matmul.tc --size M=34,K=20,N=18", 3, "33");
}

TEST_F(Tuning, ARenamedProgramFetchesTheSameArtifactUnderItsOwnNames) {
  succeed("tune " + kMatmul + " --trials 1 --out original");
  write("renamed.tc",
        "# the same product\n"
        "def layer(float32(I,J) X, float32(J,L) W) -> (Y) { Y(i,l) +=! X(i,j)*W(j,l) }\n");
  succeed("fetch renamed.tc --size I=33,J=20,L=18 --out renamed");

  const v1::Manifest manifest = manifest_of("renamed");
  EXPECT_EQ(manifest.artifact(), manifest_of("original").artifact());
  EXPECT_EQ(manifest.name(), "layer");
  EXPECT_TRUE(read_file(path("renamed/kernel.cubin")) == read_file(path("original/kernel.cubin")));
  succeed("run renamed --input X=A.npy --input W=B.npy --out results");
  EXPECT_EQ(load("results/Y.npy"), product());
}

TEST_F(Tuning, AnUntunedSizeGetsTheNearestOptionsChecked) {
  const std::string fetch = "fetch " + kMatmul + " --nearest --out near";
  expect_failure(fetch, 3, "nothing is stored");
  expect_failure(fetch + " --rank 2", 2, "only one");
  succeed("tune matmul.tc --size M=64,K=32,N=32 --trials 2");
  EXPECT_THAT(succeed(fetch), AllOf(HasSubstr("Transferred, not tuned"),
                                    HasSubstr("matmul at K=32,M=64,N=32 on h100")));
  EXPECT_EQ(manifest_of("near").transferred_from().sizes().at("M"), 64);
  EXPECT_EQ(manifest_of("near").check().coverage(), v1::COVERAGE_FULL);
  succeed("run near --out results " + kMatmulInputs);
  EXPECT_EQ(load("results/C.npy"), product());
  EXPECT_EQ(ask<v1::ListJobsResponse>("jobs").jobs_size(), 1);

  succeed("fetch " + kMatmul + " --nearest --emit header --out near.h");
  EXPECT_THAT(read_file(path("near.h")), HasSubstr("launch_near"));
}

TEST_F(Tuning, SaysWhenACheckShowsLittle) {
  write("nan.tc", "def f(float(N) x) -> (y, z) { y(i) = x(i) z(i) = sqrt(-1 - x(i) * x(i)) }");
  const std::string problem = " nan.tc --size N=100";
  const std::string warning =
      "the check of output 2 is weak: on the test inputs, 100% of its values are infinite or NaN";
  for (const std::string& line : {"tune" + problem + " --trials 1", "top" + problem}) {
    const Finished finished = tctune(line);
    ASSERT_EQ(finished.status, 0) << finished;
    EXPECT_THAT(finished.errors, HasSubstr("warning: " + warning));
    EXPECT_THAT(finished.output, HasSubstr("full but weak"));
  }
  EXPECT_THAT(tctune("fetch" + problem + " --out best").errors, HasSubstr("warning: " + warning));
  EXPECT_EQ(manifest_of("best").check().warning(), warning);
}

TEST_F(Tuning, ShowsLiveProgressOnATerminalAndEndsWithATable) {
  Command command = tctune_command("tune " + kMatmul + " --trials 2");
  command.errors_to_terminal = true;
  const Finished tuned = Subprocess(command).wait();
  ASSERT_EQ(tuned.status, 0) << tuned;
  EXPECT_THAT(tuned.errors, ContainsRegex("\r\x1b\\[K\\[#+\\] 2/2 trials"));
  EXPECT_THAT(tuned.output,
              AllOf(ContainsRegex("estimated time +gain +(GFLOP/s|GB/s) +checked +grid +block"),
                    HasSubstr("1.00x"), Not(HasSubstr("measured")), Not(HasSubstr("\x1b"))));
}

TEST_F(Tuning, AnInterruptKeepsTheBest) {
  for (const int signal : {SIGINT, SIGTERM}) {
    environment_["TCTUNE_DB"] = path(fmt::format("{}.db", signal));
    Subprocess tuning(tctune_command(kEndlessTune + " --out best"));
    tuning.await_errors(kFirstResult);
    tuning.send(signal);
    const Finished stopped = tuning.wait();
    ASSERT_EQ(stopped.status, 0) << stopped;
    EXPECT_THAT(stopped.errors, Not(HasSubstr("\x1b")));

    const auto job = parse<v1::Job>(stopped.output);
    EXPECT_EQ(job.state(), v1::JOB_STATE_CANCELLED);
    expect_no_bad_candidate(job);
    EXPECT_EQ(manifest_of("best").artifact(), job.best().artifact());
    EXPECT_EQ(ask<v1::TopKResponse>("top " + kMatmul).results(0).artifact(), job.best().artifact());
  }
}

TEST_F(Tuning, TwoProcessesShareOneNewDatabase) {
  Subprocess first(tctune_command("tune " + kMatmul + " --trials 3 --seed 1 --json"));
  Subprocess second(tctune_command("tune " + kMatmul + " --trials 3 --seed 2 --json"));
  const std::array finished = {first.wait(), second.wait()};
  const double best_us = ask<v1::TopKResponse>("top " + kMatmul).results(0).timing().median_us();
  for (const Finished& tuned : finished) {
    ASSERT_EQ(tuned.status, 0) << tuned;
    const auto job = parse<v1::Job>(tuned.output);
    expect_no_bad_candidate(job);
    EXPECT_LE(best_us, job.best().timing().median_us());
  }
  EXPECT_EQ(ask<v1::ListJobsResponse>("jobs").jobs_size(), 2);
}

TEST_F(Tuning, AnotherProcessCancelsALocalJob) {
  Subprocess tuning(tctune_command(kEndlessTune));
  const std::string id = tuning.await_errors(R"(Job (\S+):)");
  tuning.await_errors(kFirstResult);
  succeed("cancel " + id);
  EXPECT_EQ(parse<v1::Job>(tuning.wait().output).state(), v1::JOB_STATE_CANCELLED);
}

class Serving : public ShellTest {
 protected:
  Serving() { environment_["TCTUNE_SERVER"] = address_; }

  std::vector<std::string> options_tried_by(const std::string& job) const {
    v1::WatchJobRequest request;
    request.set_job(job);
    request.set_after_trial(0);
    std::vector<std::string> tried;
    client::Client::connect(address_, {}, std::chrono::minutes(2))
        .watch_job(request, [&](const v1::WatchJobResponse& step) {
          for (const v1::Trial& trial : step.trials()) tried.push_back(to_json(trial.options()));
        });
    return tried;
  }

  Subprocess server_{tctune_command("serve --listen 127.0.0.1:0 --db served.db")};
  const std::string address_ = await_address(server_);
};

TEST_F(Serving, TuningAgainRepeatsNothingAndNeverWorsens) {
  const auto first = ask<v1::Job>("tune " + kMatmul + " --trials 3 --seed 7");
  const auto second = ask<v1::Job>("tune " + kMatmul + " --trials 3 --seed 7");
  EXPECT_EQ(second.trials_run(), 3);
  EXPECT_LE(second.best().timing().median_us(), first.best().timing().median_us());
  std::set<std::string> distinct;
  for (const v1::Job& job : {first, second}) {
    for (const std::string& options : options_tried_by(job.job())) distinct.insert(options);
  }
  EXPECT_EQ(distinct.size(), 6);

  EXPECT_FALSE(exists("tctune.db"));
  EXPECT_EQ(ask<v1::TopKResponse>("top " + kMatmul + " --db served.db").results(0).artifact(),
            second.best().artifact());
  expect_failure("top " + kMatmul + " --db other.db", 3, "tctune: ");
}

TEST_F(Serving, TunesForAGpuThatTheClientDescribesInAFile) {
  write("slow.json",
        "\xef\xbb\xbf{\"name\": \"slow\", \"base\": \"t4\",\r\n\"clock_mhz\": 400}\r\n");
  const std::string problem = kMatmul + " --target slow.json";
  const auto slow = ask<v1::Job>("tune " + problem + " --trials 1 --out best");
  EXPECT_EQ(slow.device().target().clock_mhz(), 400);
  EXPECT_EQ(manifest_of("best").arch(), "sm_75");
  EXPECT_EQ(ask<v1::TopKResponse>("top " + problem).target(), slow.device().target().name());
  const auto estimate = [&](const std::string& target) {
    return ask<v1::Profile>("profile best --target " + target).timing().median_us();
  };
  EXPECT_GT(estimate("slow.json"), estimate("t4"));

  write("slow.json", R"({"name": "slow", "base": "t4", "clock_mhz": 500})");
  expect_failure("top " + problem, 3, "differs in target");
  write("slow.json", R"({"base": "t4", "clock_mhz": 1.5})");
  expect_failure("top " + problem, 2, "slow.json: clock_mhz must be from 100");
  expect_failure("top " + kMatmul + " --target missing.json", 2, "missing.json");
}

TEST_F(Serving, AJobOutlivesItsClientsUntilItIsCancelled) {
  Subprocess tuning(tctune_command(kEndlessTune));
  const std::string id = tuning.await_errors(R"(Job (\S+):)");
  tuning.send(SIGKILL);

  Subprocess impatient(tctune_command("watch " + id));
  Subprocess patient(tctune_command("watch --json " + id));
  impatient.await_errors(kFirstResult);
  impatient.send(SIGINT);
  EXPECT_EQ(impatient.wait().status, 0);
  EXPECT_THAT(succeed("jobs"), ContainsRegex(id + " +running +matmul +K=20,M=33,N=18 +h100"));

  EXPECT_EQ(ask<v1::Job>("cancel " + id).state(), v1::JOB_STATE_CANCELLED);
  const auto ended = parse<v1::Job>(patient.wait().output);
  EXPECT_EQ(ended.state(), v1::JOB_STATE_CANCELLED);
  succeed("fetch " + kMatmul + " --out best");
  EXPECT_EQ(manifest_of("best").artifact(), ended.best().artifact());
}

TEST_F(Serving, AnInterruptedTuneCancelsItsRemoteJob) {
  Subprocess tuning(tctune_command(kEndlessTune));
  tuning.await_errors(kFirstResult);
  tuning.send(SIGINT);
  EXPECT_EQ(tuning.wait().status, 0);
  EXPECT_EQ(ask<v1::ListJobsResponse>("jobs").jobs(0).state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(Serving, RunsTensorsLargerThanAMessage) {
  write("double.tc", "def twice(float(N) X) -> (Y) { Y(i) = X(i) + X(i) }");
  std::vector<float> elements(1'500'000);
  std::iota(elements.begin(), elements.end(), 0.0F);
  save("X", {1'500'000}, elements);
  succeed("run double.tc --input X=X.npy --out results");
  for (float& element : elements) element *= 2;
  EXPECT_TRUE(load("results/Y.npy") == elements);
}

TEST_F(Serving, StopsOnASignalAndIsThenUnreachable) {
  expect_failure("serve --db other.db --listen " + address_, 1, address_);
  Subprocess tuning(tctune_command(kEndlessTune + " --reconnect 0"));
  tuning.await_errors(kFirstResult);
  server_.send(SIGTERM);
  const Finished stopped = server_.wait();
  EXPECT_EQ(stopped.status, 0) << stopped;
  EXPECT_THAT(stopped.output, ::testing::StartsWith("Listening on " + address_ + "\n"));
  EXPECT_EQ(tuning.wait().status, 1);
  expect_failure("jobs", 1, "cannot reach the server at " + address_);
  succeed("top " + kMatmul + " --db served.db");
}

TEST_F(Serving, GrpcurlListsTunesAndFetches) {
  const std::filesystem::path grpcurl = find_grpcurl();
  if (grpcurl.empty()) GTEST_SKIP() << "grpcurl is not installed; deploy/setup.sh adds it";
  const auto call = [&](const std::string& method, const std::string& request) {
    Command invocation = command(grpcurl, "-plaintext");
    if (!request.empty()) invocation.words.insert(invocation.words.end(), {"-d", request});
    invocation.words.insert(invocation.words.end(), {address_, method});
    const Finished finished = Subprocess(invocation).wait();
    EXPECT_EQ(finished.status, 0) << finished;
    return finished.output;
  };
  EXPECT_THAT(call("list", ""), AllOf(HasSubstr("tctune.v1.Tuner"), HasSubstr("grpc.health")));

  const std::string problem =
      fmt::format(R"("problem": {{"source": {:?}, "sizes": {{"M": 33, "K": 20, "N": 18}}}})",
                  read_file(path("matmul.tc")));
  const auto job =
      parse<v1::Job>(call("tctune.v1.Tuner/StartJob", "{" + problem + R"(, "trials": 1})"));
  EXPECT_THAT(call("tctune.v1.Tuner/WatchJob", fmt::format(R"({{"job": "{}"}})", job.job())),
              HasSubstr("JOB_STATE_SUCCEEDED"));
  const auto fetched =
      parse<v1::FetchKernelResponse>(call("tctune.v1.Tuner/FetchKernel", "{" + problem + "}"));
  succeed("fetch " + kMatmul + " --out best");
  EXPECT_TRUE(fetched.bundle().cubin() == read_file(path("best/kernel.cubin")));
}

}  // namespace
}  // namespace tctune::testing
