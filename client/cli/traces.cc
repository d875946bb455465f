#include "client/cli/traces.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "client/cli/format.h"
#include "client/cli/reports.h"
#include "proto/json.h"

namespace tctune::cli {
namespace {

using Details = ChromeTrace::Details;
using Track = ChromeTrace::Track;

int64_t end_of(const v1::Phase& phase) { return phase.start_us() + phase.duration_us(); }

int64_t microseconds_of(const google::protobuf::Timestamp& time) {
  return time.seconds() * 1'000'000 + time.nanos() / 1000;
}

const char* kind_of(const v1::Timing& timing) {
  return timing.kind() == v1::TIMING_KIND_MEASURED ? "measured" : "estimated";
}

void add_phase(ChromeTrace& trace, Track track, const v1::Phase& phase, int64_t origin,
               const Details& details = {}) {
  trace.add_slice(track, phase.name(), static_cast<double>(phase.start_us() - origin),
                  static_cast<double>(phase.duration_us()), details);
}

// Another machine's clock may be off, which shows as an answer from outside the request.
int64_t clock_error(const v1::Phase& request, const v1::Phase& answer) {
  if (answer.start_us() >= request.start_us() && end_of(answer) <= end_of(request)) return 0;
  const int64_t slack = std::max<int64_t>(request.duration_us() - answer.duration_us(), 0);
  return answer.start_us() - request.start_us() - slack / 2;
}

void add_launches(ChromeTrace& trace, const v1::RunResponse& response) {
  const v1::RunTrace& run = response.trace();
  const std::string kind = run.has_timing() ? kind_of(run.timing()) : "unknown";
  const int group = trace.add_group(fmt::format("Kernels on {}: {} time, not the wall clock",
                                                describe_device(response.device()), kind));
  const Track track = trace.add_track(group, fmt::format("launches ({} time)", kind));
  // Eighths of a microsecond are exact both as doubles and in the viewers' nanoseconds, so no
  // rounding makes neighbours overlap.
  constexpr double kSteps = 8;
  double start = 0;
  for (const v1::TracedLaunch& launch : run.launches()) {
    Details details = {{"grid", format_bounds(launch.grid())},
                       {"block", format_bounds(launch.block())}};
    if (run.has_timing()) details.emplace_back(kind + "_us", launch.time_us());
    std::vector<std::string> lines;
    lines.reserve(launch.statements_size());
    for (const v1::SourceStatement& statement : launch.statements()) {
      lines.push_back(
          fmt::format("{}:{}: {}", statement.filename(), statement.line(), statement.text()));
    }
    if (!lines.empty()) details.emplace_back("statements", fmt::to_string(fmt::join(lines, "\n")));
    const double duration = std::max(std::round(launch.time_us() * kSteps), 1.0) / kSteps;
    trace.add_slice(track, launch.kernel(), start, duration, details);
    start += duration;
  }
}

// An unbroken stay of a trial in one lane: its first judging, or a later check.
struct Visit {
  const v1::Trial* trial;
  v1::Phase whole;
  Phases parts;
};

std::vector<Visit> visits_of(const v1::Job& job, const std::vector<v1::Trial>& trials) {
  std::vector<Visit> visits;
  for (const v1::Trial& trial : trials) {
    const std::string name = fmt::format("trial {}: ", trial.id());
    Phases parts;
    for (const v1::Phase& phase : trial.phases()) {
      if (phase.name() != kFullCheckPhase) {
        parts.push_back(phase);
      } else if (!job.has_end_time() || phase.start_us() <= microseconds_of(job.end_time())) {
        // One after the end is a later job's.
        visits.push_back({&trial, spanning({phase}, name + kFullCheckPhase), {}});
      }
    }
    if (parts.empty()) continue;
    const std::string outcome = enum_word(v1::Outcome_Name(trial.outcome()), "OUTCOME_");
    visits.push_back({&trial, spanning(parts, name + outcome), parts});
  }
  std::ranges::stable_sort(visits, {}, [](const Visit& visit) { return visit.whole.start_us(); });
  return visits;
}

// Empty for the whole program.
std::string stage_of(const v1::Job& job, const v1::Trial& trial) {
  if (trial.stage().empty()) return "";
  const auto stage = std::ranges::find(job.stages(), trial.stage(), &v1::JobStage::key);
  if (stage == job.stages().end()) return trial.stage();
  // Two stages may write versions of one tensor on one line, so only the key tells them apart.
  return fmt::format("{:.8}: {} (line {})", stage->key(), fmt::join(stage->tensors(), ", "),
                     fmt::join(stage->lines(), ", "));
}

Details details_of(const v1::Job& job, const v1::Trial& trial) {
  Details details = {{"outcome", enum_word(v1::Outcome_Name(trial.outcome()), "OUTCOME_")}};
  if (trial.outcome() == v1::OUTCOME_OK) {
    const v1::Timing& timing = trial.profile().timing();
    details.emplace_back(fmt::format("{}_us", kind_of(timing)), timing.median_us());
  } else {
    details.emplace_back("reason", trial.reason());
  }
  if (!trial.stage().empty()) details.emplace_back("stage", stage_of(job, trial));
  details.emplace_back("options", to_compact_json(trial.options()));
  return details;
}

void add_lanes(ChromeTrace& trace, int group, const v1::Job& job, const std::vector<Visit>& visits,
               int64_t origin) {
  struct Lane {
    Track track;
    int64_t busy_until = 0;
  };
  std::vector<Lane> lanes;
  for (const Visit& visit : visits) {
    auto lane = std::ranges::find_if(
        lanes, [&](const Lane& other) { return other.busy_until < visit.whole.start_us(); });
    if (lane == lanes.end()) {
      lane = lanes.insert(lane, {trace.add_track(group, fmt::format("lane {}", lanes.size() + 1))});
    }
    lane->busy_until = end_of(visit.whole);
    add_phase(trace, lane->track, visit.whole, origin, details_of(job, *visit.trial));
    for (const v1::Phase& phase : visit.parts) add_phase(trace, lane->track, phase, origin);
  }
}

// A counter for the whole program and one for each stage, whose times cannot be compared.
void add_bests(ChromeTrace& trace, const v1::Job& job, std::vector<Visit> visits, int64_t origin,
               int64_t end) {
  std::erase_if(visits, [](const Visit& visit) {
    return visit.parts.empty() || visit.trial->outcome() != v1::OUTCOME_OK;
  });
  if (visits.empty()) return;
  std::ranges::stable_sort(visits, {}, [](const Visit& visit) { return end_of(visit.whole); });
  const int group = trace.add_group("Kernel times, not the wall clock");
  std::map<std::string, double> bests;
  for (const Visit& visit : visits) {
    const v1::Timing& timing = visit.trial->profile().timing();
    const std::string stage = stage_of(job, *visit.trial);
    const std::string name =
        fmt::format("best so far{}{}, {}", stage.empty() ? "" : " for ", stage, kind_of(timing));
    const auto [best, is_first] = bests.emplace(name, timing.median_us());
    if (!is_first && timing.median_us() >= best->second) continue;
    best->second = timing.median_us();
    trace.add_count(group, name, static_cast<double>(end_of(visit.whole) - origin), best->second);
  }
  // The viewers draw a counter only up to its last value.
  for (const auto& [name, best] : bests) {
    trace.add_count(group, name, static_cast<double>(end - origin), best);
  }
}

}  // namespace

ChromeTrace trace_of_run(const Phases& command, const v1::RunResponse& response) {
  ChromeTrace trace;
  const int group = trace.add_group("tctune run: wall clock");
  const int64_t origin = command.front().start_us();
  const Track own = trace.add_track(group, "command");
  for (const v1::Phase& phase : command) add_phase(trace, own, phase, origin);

  const Phases steps(response.trace().phases().begin(), response.trace().phases().end());
  const auto request = std::ranges::find(command, kRequestPhase, &v1::Phase::name);
  if (!steps.empty() && request != command.end()) {
    const int64_t error = clock_error(*request, spanning(steps, ""));
    const Track track = trace.add_track(group, kRequestPhase);
    for (const v1::Phase& phase : steps) add_phase(trace, track, phase, origin + error);
  }
  if (!response.trace().launches().empty()) add_launches(trace, response);
  return trace;
}

ChromeTrace trace_of_job(const v1::Job& job, const std::vector<v1::Trial>& trials) {
  const std::vector<Visit> visits = visits_of(job, trials);
  int64_t origin = microseconds_of(job.create_time());
  int64_t end = std::max(origin, microseconds_of(job.end_time()));
  for (const Visit& visit : visits) {
    origin = std::min(origin, visit.whole.start_us());
    end = std::max(end, end_of(visit.whole));
  }
  ChromeTrace trace;
  const int group = trace.add_group("tctune tune: wall clock");
  trace.add_slice(trace.add_track(group, "job"), fmt::format("job {}: {}", job.job(), job.name()),
                  0, static_cast<double>(end - origin),
                  {{"state", enum_word(v1::JobState_Name(job.state()), "JOB_STATE_")},
                   {"device", describe_device(job.device())}});
  add_lanes(trace, group, job, visits, origin);
  add_bests(trace, job, visits, origin, end);
  return trace;
}

}  // namespace tctune::cli
