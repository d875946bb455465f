// run --inputs, --check and --dump-tensors, and --trace.
#include <fmt/core.h>
#include <google/protobuf/struct.pb.h>

#include <cmath>
#include <csignal>
#include <set>

#include "tests/e2e/shell.h"

namespace tctune::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::IsSupersetOf;

struct Event {
  std::string kind;
  std::string name;
  std::string group;  // its name
  int track = 0;
  double start = 0;
  double end = 0;
  google::protobuf::Map<std::string, google::protobuf::Value> details;
};

class Debugging : public ShellTest {
 protected:
  Debugging() {
    // It is one kernel, in which fmax hides the NaN from the output.
    write("f.tc",
          "def f(float(N) X) -> (Y) {\n"
          "  T(i) = X(i) - 1\n"
          "  T(i) = sqrt(T(i))\n"
          "  Unused(i) = log(-X(i))\n"
          "  Y(i) = fmax(T(i), 0)\n"
          "  Y(i) += 1\n"
          "}\n");
    save("X", {3}, {5, 0, 10});
  }

  v1::RunResponse fail_check(const std::string& line) const {
    const Finished finished = tctune(line + " --check --json");
    EXPECT_EQ(finished.status, 1) << finished;
    auto response = parse<v1::RunResponse>(finished.output);
    EXPECT_FALSE(response.check().passed());
    EXPECT_THAT(finished.errors, HasSubstr(response.check().failure().message()));
    return response;
  }

  std::set<std::string> arrays_in(const std::string& folder) const {
    std::set<std::string> names;
    for (const fs::path& file : fs::directory_iterator(path(folder))) {
      if (file.extension() == ".npy") names.insert(file.stem());
    }
    return names;
  }

  // It also checks what the viewers insist on: that the slices of a track nest.
  std::vector<Event> read_trace(const std::string& file) const {
    const auto trace = parse<google::protobuf::Struct>(read_file(path(file)));
    std::map<double, std::string> groups;
    std::map<int, std::vector<double>> open_ends;
    std::vector<Event> events;
    for (const auto& value : trace.fields().at("traceEvents").list_value().values()) {
      auto fields = value.struct_value().fields();
      Event event = {.kind = fields["ph"].string_value(),
                     .name = fields["name"].string_value(),
                     .group = groups[fields["pid"].number_value()],
                     .track = static_cast<int>(fields["tid"].number_value()),
                     .start = fields["ts"].number_value(),
                     .end = fields["ts"].number_value() + fields["dur"].number_value(),
                     .details = fields["args"].struct_value().fields()};
      if (event.name == "process_name") {
        groups[fields["pid"].number_value()] = event.details["name"].string_value();
      }
      if (event.kind == "M") continue;
      EXPECT_GE(event.start, 0) << event.name;
      if (event.kind == "X") {
        std::vector<double>& ends = open_ends[event.track];
        while (!ends.empty() && ends.back() <= event.start) ends.pop_back();
        EXPECT_TRUE(ends.empty() || event.end <= ends.back()) << event.name;
        ends.push_back(event.end);
      }
      events.push_back(std::move(event));
    }
    return events;
  }

  static std::multiset<std::string> names_in(const std::vector<Event>& events,
                                             const std::string& group) {
    std::multiset<std::string> names;
    for (const Event& event : events) {
      if (event.group.find(group) != std::string::npos) names.insert(event.name);
    }
    return names;
  }

  void expect_the_root_is_blamed(const std::string& subject) const {
    SCOPED_TRACE(subject);
    const v1::RunResponse response =
        fail_check("run " + subject + " --inputs . --out results --dump-tensors dump");
    const v1::Finding& failure = response.check().failure();
    EXPECT_THAT(failure.message(), AllOf(HasSubstr("f.tc:3: error: "), HasSubstr("sqrt(-1)")));
    EXPECT_EQ(failure.statement().text(), "T(i) = sqrt(T(i))");
    EXPECT_THAT(failure.index(), ElementsAre(1));
    EXPECT_THAT(response.warnings(), Contains(HasSubstr("f.tc:4: warning: no output needs")));
    EXPECT_THAT(load("results/Y.npy"), ElementsAre(3, 1, 4));
    EXPECT_THAT(arrays_in("dump"), ElementsAre("T", "T.1", "Y", "Y.1"));
    EXPECT_THAT(load("dump/T.1.npy"), ElementsAre(4, -1, 9));
    EXPECT_THAT(load("dump/T.npy"), ElementsAre(2, IsNan(), 3));
    EXPECT_THAT(load("dump/Y.1.npy"), ElementsAre(2, 0, 3));
    fs::remove_all(path("results"));
    fs::remove_all(path("dump"));
  }
};

TEST_F(Debugging, InputsComeFromFoldersAndThenFromFlags) {
  write("sum.tc", "def f(float(N) P, float(N) Q, float(N) R) -> (S) { S(i) = P(i) + Q(i) + R(i) }");
  float value = 1;
  for (const std::string file : {"first/P", "first/Q", "second/Q", "second/R", "other"}) {
    save("saved", {1}, {value});
    write(file + ".npy", read_file(path("saved.npy")));
    value *= 10;
  }
  write("first/model.tc", "other files");
  write("first/Extra.npy", "are not read");
  succeed("run sum.tc --out results --inputs first --inputs second/ --input R=other.npy");
  EXPECT_THAT(load("results/S.npy"), ElementsAre(10101));

  expect_failure("run sum.tc --out results --input Q=other.npy", 2, "the inputs P, R are missing");
  expect_failure("run sum.tc --out results --inputs first", 2, "put R.npy in first");
  expect_failure("run sum.tc --out results --inputs third", 2, "cannot read the folder 'third'");
  expect_failure("run sum.tc --out results --inputs other.npy", 2, "--input NAME=FILE.npy");
  expect_failure("run sum.tc --inputs first --inputs second", 2, "--out is required");
}

TEST_F(Debugging, EveryDeviceAndABundleBlameTheSameStatement) {
  expect_the_root_is_blamed("f.tc --device emulator");
  expect_the_root_is_blamed("f.tc --device cpu");
  succeed("compile f.tc --size N=3 --out bundle");
  ASSERT_EQ(manifest_of("bundle").launches_size(), 1);
  expect_the_root_is_blamed("bundle");

  save("X", {3}, {5, 1, 10});
  EXPECT_THAT(succeed("run f.tc --inputs . --check"), HasSubstr("Check passed: nothing"));
  write("mask.tc", "def mask(float(N) X) -> (Y) { Y(i) = X(i) > 1 ? X(i) : -1.0 / 0.0 }");
  EXPECT_THAT(succeed("run mask.tc --inputs . --check --device cpu"),
              HasSubstr("Check passed, with 1 note\n"));
}

TEST_F(Debugging, AnEditedKernelIsBlamedWhereItsStatementsAreInnocent) {
  write("copy.tc", "def copy(float(N) X) -> (Y) { Y(i) = X(i) }");
  succeed("compile copy.tc --size N=3 --out bundle");
  write("bundle/kernel.cu",
        fmt::format("extern \"C\" __global__ void {}(const float* x, float* y) {{\n"
                    "  if (threadIdx.x == 0) for (int i = 0; i < 3; ++i) y[i] = 1 / x[i]; }}",
                    manifest_of("bundle").launches(0).kernel()));
  const v1::Finding failure = fail_check("run bundle --inputs .").check().failure();
  EXPECT_EQ(failure.cause(), v1::FINDING_CAUSE_KERNEL);
  EXPECT_THAT(failure.message(), AllOf(HasSubstr("launch 1 ("), HasSubstr("infinity in Y(1)")));
}

TEST_F(Debugging, AHandWrittenBundleGoesByLaunch) {
  const auto write_manifest = [&](int last_threads) {
    const auto launch = [](const char* kernel, int threads, const char* from, const char* to) {
      return fmt::format(R"({{"kernel": "{}", "grid": [1], "block": [{}],
          "args": [{{"tensor": "{}"}}, {{"tensor": "{}"}}]}})",
                         kernel, threads, from, to);
    };
    write("mine/manifest.json",
          fmt::format(R"({{"format": 1, "name": "mine", "arch": "sm_90", "tensors": [
            {{"name": "X", "role": "input", "dtype": "float32", "shape": [3]}},
            {{"name": "Y", "role": "output", "dtype": "float32", "shape": [3]}},
            {{"name": "T", "role": "scratch", "dtype": "float32", "shape": [3]}}],
            "launches": [{}, {}, {}]}})",
                      launch("lower", 3, "X", "T"), launch("root", 3, "T", "T"),
                      launch("lower", last_threads, "T", "Y")));
  };
  write("mine/kernel.cu", R"(
    extern "C" __global__ void lower(float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] - 1; }
    extern "C" __global__ void root(float* x, float* y) { y[threadIdx.x] = sqrtf(x[threadIdx.x]); })");
  write_manifest(3);
  const v1::RunResponse response = fail_check("run mine --inputs . --dump-tensors dump --trace t");
  EXPECT_EQ(response.check().failure().message(), "error: launch 2 (root) writes a NaN in T(1)");
  EXPECT_THAT(arrays_in("dump"), ElementsAre("T", "T.1", "Y"));
  EXPECT_THAT(load("dump/T.1.npy"), ElementsAre(4, -1, 9));
  EXPECT_THAT(names_in(read_trace("t"), "Kernels"), ElementsAre("lower", "lower", "root"));

  save("X", {3}, {5, 1, 10});
  EXPECT_TRUE(ask<v1::RunResponse>("run mine --inputs . --check").check().passed());
  write_manifest(2);
  EXPECT_EQ(fail_check("run mine --inputs .").check().failure().message(),
            "error: no launch writes Y(2)");
}

TEST_F(Debugging, NothingOfTheUsersIsReplaced) {
  const std::string run = "run f.tc --inputs . --out results ";
  write("expected/T.npy", "mine");
  write("other.json", R"({"traceEvents":[]})");
  expect_failure(run + "--dump-tensors expected", 2, "holds T.npy, which no dump wrote");
  expect_failure(run + "--dump-tensors .", 2, "holds the input X");
  expect_failure(run + "--dump-tensors f.tc", 2, "not a folder");
  expect_failure(run + "--trace f.tc", 2, "no trace of tctune's");
  expect_failure(run + "--trace other.json", 2, "no trace of tctune's");
  expect_failure(run + "--trace expected", 2, "not a regular file");
  expect_failure(run + "--trace results", 2, "in the way of --out");
  expect_failure(run + "--trace results/Y.npy", 2, "in the way of --out");
  expect_failure("tune " + kMatmul + " --trace f.tc/t.json", 2, "not a folder");
  expect_failure("tune " + kMatmul + " --trace t.json --detach", 2, "watch JOB --trace");
  EXPECT_FALSE(exists("results"));
  EXPECT_FALSE(exists("tctune.db"));

  // A dump and a trace replace their own kind, and leave nothing of it behind.
  succeed(run + "--dump-tensors dump --trace dump/trace.json");
  write("dump/notes.txt", "mine");
  succeed("run matmul.tc --inputs . --dump-tensors dump --trace dump/trace.json");
  EXPECT_THAT(arrays_in("dump"), ElementsAre("C"));
  EXPECT_EQ(read_file(path("dump/notes.txt")), "mine");
}

TEST_F(Debugging, ARunsTraceKeepsEstimatesApartFromTheWallClock) {
  write("two.tc",
        "def f(float(M, K) A, float(K, N) B) -> (D) {\n"
        "  C(m, n) +=! A(m, k) * B(k, n)\n"
        "  C(m, n) = fmax(C(m, n), 0)\n"
        "  D(m, p) +=! C(m, n) * C(p, n)\n"
        "}\n");
  const auto response =
      ask<v1::RunResponse>(R"(run two.tc --inputs . --options {"fusion":1} --trace trace.json)");
  const std::vector<Event> events = read_trace("trace.json");
  EXPECT_THAT(names_in(events, "tctune run: wall clock"),
              IsSupersetOf({"read the inputs", "compile or fetch", "run", "write the results"}));
  std::vector<std::string> statements;
  double total_us = 0;
  for (const Event& event : events) {
    ASSERT_EQ(event.details.contains("grid"), event.group.find("estimated") != std::string::npos);
    if (!event.details.contains("grid")) continue;
    statements.push_back(event.details.at("statements").string_value());
    total_us += event.details.at("estimated_us").number_value();
  }
  EXPECT_THAT(statements, ElementsAre("two.tc:2: C(m, n) +=! A(m, k) * B(k, n)\n"
                                      "two.tc:3: C(m, n) = fmax(C(m, n), 0)",
                                      "two.tc:4: D(m, p) +=! C(m, n) * C(p, n)"));
  EXPECT_NEAR(total_us, response.trace().timing().median_us(), 1e-6);
}

TEST_F(Debugging, ATuningsTraceHasEachTrialsPhasesAndTheBestSoFar) {
  const auto job = ask<v1::Job>("tune " + kMatmul + " --trials 4 --out best --trace best/t.json");
  const std::vector<Event> events = read_trace("best/t.json");
  const std::multiset<std::string> names = names_in(events, "tctune tune: wall clock");
  EXPECT_EQ(names.count("generate"), 4);
  EXPECT_EQ(names.count("time"), job.outcomes().at("ok"));
  EXPECT_THAT(names, IsSupersetOf({"compile", "wait", "check", "trial 1: ok"}));
  std::vector<double> bests;
  for (const Event& event : events) {
    if (event.kind != "C") continue;
    EXPECT_EQ(event.name, "best so far, estimated");
    bests.push_back(event.details.at("us").number_value());
  }
  ASSERT_FALSE(bests.empty());
  EXPECT_TRUE(std::ranges::is_sorted(bests, std::greater()));
  EXPECT_DOUBLE_EQ(bests.back(), job.best().timing().median_us());

  succeed("watch " + job.job() + " --trace later.json");
  EXPECT_EQ(read_file(path("later.json")), read_file(path("best/t.json")));
}

TEST_F(Debugging, AllOfItWorksThroughAServerAndWithinItsLimits) {
  Subprocess server(
      tctune_command("serve --listen 127.0.0.1:0 --db served.db --set limits.tensor_bytes=32MiB"));
  environment_["TCTUNE_SERVER"] = await_address(server);
  expect_the_root_is_blamed("f.tc");

  // Each tensor is larger than a message. A checked run holds six of them, and a plain one four.
  save("X", {1'100'000}, std::vector<float>(1'100'000, 5));
  succeed("run f.tc --inputs . --device cpu --dump-tensors dump");
  EXPECT_TRUE(load("dump/T.1.npy") == std::vector<float>(1'100'000, 4));
  save("X", {1'800'000}, std::vector<float>(1'800'000, 5));
  succeed("run f.tc --inputs . --device cpu --out results");
  expect_failure("run f.tc --inputs . --device cpu --check", 1, "tensor_bytes");

  Subprocess tuning(tctune_command("tune " + kMatmul + " --time 1h --trace trace.json"));
  tuning.await_errors(R"(best (\S+))");
  tuning.send(SIGINT);
  const Finished stopped = tuning.wait();
  ASSERT_EQ(stopped.status, 0) << stopped;
  EXPECT_THAT(names_in(read_trace("trace.json"), "tctune tune"), Contains("trial 1: ok"));
}

}  // namespace
}  // namespace tctune::testing
