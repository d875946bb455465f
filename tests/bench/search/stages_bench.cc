// Tunes programs on the emulator stage by stage and as one space, with the same number of trials.
//
//   stages_bench FOLDER [TRIALS [SEEDS [CASE...]]]
//
// FOLDER keeps binaries and estimates from run to run. A CASE is FILE:SIZES, with a FILE in the
// checkout.

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>

#include "proto/error.h"
#include "server/service.h"
#include "tests/bench/search/memory.h"
#include "tests/support/files.h"

namespace tctune::server {
namespace {

constexpr std::array kCases = {
    "tests/bench/search/block.tc:S=256,D=256,F=1024",
    "examples/attention.tc:B=4,S=256,T=256,D=64",
    "examples/three_layers.tc:B=512,N=128,O=64,P=32,Q=2",
};
constexpr const char* kTarget = "a100";

struct Settings {
  std::filesystem::path folder;
  int trials = 40;
  int seeds = 3;
};

v1::Problem problem_of(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, ':');
  v1::Problem problem;
  problem.set_source(testing::read_file(testing::source_directory() / parts.first));
  for (const absl::string_view entry : absl::StrSplit(parts.second, ',')) {
    const std::pair<std::string, std::string> size = absl::StrSplit(entry, '=');
    if (!absl::SimpleAtoi(size.second, &(*problem.mutable_sizes())[size.first])) {
      throw InputError(fmt::format("'{}' is not FILE:NAME=NUMBER,...", text));
    }
  }
  return problem;
}

// On a database of its own, so that no job learns from another.
v1::Job run_job(const Settings& settings, const v1::Problem& problem, int many_stages, int seed) {
  const testing::TemporaryDirectory scratch;
  Service service({.database = scratch.path() / "tctune.db",
                   .jobs = {.many_stages = many_stages},
                   .compiler = search::remembering_compiler(settings.folder),
                   .open_device = [&](v1::DeviceKind, const std::string&) {
                     return search::remembering_emulator(settings.folder, kTarget);
                   }});
  v1::StartJobRequest request;
  *request.mutable_problem() = problem;
  request.set_target(kTarget);
  request.set_device(v1::DEVICE_KIND_EMULATOR);
  request.set_trials(settings.trials);
  request.set_seed(seed);
  v1::WatchJobRequest watching;
  watching.set_job(service.start_job(request).job());
  v1::Job job;
  service.watch_job(watching, [&](const v1::WatchJobResponse& step) { job = step.job(); });
  if (job.state() != v1::JOB_STATE_SUCCEEDED) throw std::runtime_error(job.error());
  return job;
}

void run_case(const Settings& settings, const std::string& text) {
  const v1::Problem problem = problem_of(text);
  fmt::print("{}\n", text);
  for (const auto& [name, many_stages] : {std::pair("by stages", 1), {"as one space", INT_MAX}}) {
    std::vector<double> times_us(settings.seeds);
    v1::Result best;
    for (int seed = 0; seed < settings.seeds; ++seed) {
      best = run_job(settings, problem, many_stages, seed).best();
      times_us[seed] = best.timing().median_us();
    }
    fmt::print("  {:14}default {:.2f} us, best {:.2f} us, {} stages\n", name,
               best.gain() * times_us.back(), fmt::join(times_us, " "),
               std::max(best.options().stages_size(), 1));
    std::fflush(stdout);
  }
}

void run(const std::vector<std::string>& words) {
  Settings settings;
  if (words.empty() || (words.size() > 1 && !absl::SimpleAtoi(words[1], &settings.trials)) ||
      (words.size() > 2 && !absl::SimpleAtoi(words[2], &settings.seeds)) || settings.seeds < 1) {
    throw InputError("usage: stages_bench FOLDER [TRIALS [SEEDS [CASE...]]]");
  }
  settings.folder = words[0];
  std::vector<std::string> cases(kCases.begin(), kCases.end());
  if (words.size() > 3) cases.assign(words.begin() + 3, words.end());
  fmt::print("Estimates for {}, after {} trials with each seed\n", kTarget, settings.trials);
  for (const std::string& text : cases) run_case(settings, text);
}

}  // namespace
}  // namespace tctune::server

int main(int argc, char** argv) {
  try {
    tctune::server::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
