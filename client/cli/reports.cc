#include "client/cli/reports.h"

#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "client/cli/format.h"
#include "proto/json.h"

namespace tctune::cli {
namespace {

// Below this many operations a byte, bandwidth is the figure that says how good a kernel is.
constexpr double kComputeBoundIntensity = 4;
// For each result in a table. A model may have hundreds.
constexpr int kMostLaunchesListed = 6;

std::map<std::string, int64_t> sorted(const google::protobuf::Map<std::string, int64_t>& entries) {
  return {entries.begin(), entries.end()};
}

std::string kind_of(const v1::Timing& timing) {
  return enum_word(v1::TimingKind_Name(timing.kind()), "TIMING_KIND_");
}

std::string state_of(const v1::Job& job) {
  return enum_word(v1::JobState_Name(job.state()), "JOB_STATE_");
}

std::string where_timed(const v1::Timing& timing) {
  return timing.kind() == v1::TIMING_KIND_MEASURED
             ? fmt::format("measured on {}", timing.gpu())
             : fmt::format("estimated by the emulator for {}; no GPU ran", timing.gpu());
}

std::string describe_bounds(const Extents& tightened, const Extents& requested) {
  std::string text = format_bounds(tightened);
  if (requested.empty() || format_bounds(requested) == text) return text;
  return fmt::format("{} (requested {})", text, format_bounds(requested));
}

std::string grid_of(const v1::Launch& launch) {
  return describe_bounds(launch.grid(), launch.requested_grid());
}

std::string block_of(const v1::Launch& launch) {
  return describe_bounds(launch.block(), launch.requested_block());
}

std::string describe_check(const v1::Check& check) {
  return enum_word(v1::Coverage_Name(check.coverage()), "COVERAGE_") +
         (check.warning().empty() ? "" : " but weak");
}

bool is_measured(const v1::Result& result) {
  return result.timing().kind() == v1::TIMING_KIND_MEASURED;
}

// A tie is marked as in a table of sports results.
std::string describe_rank(const v1::Result& result) {
  return fmt::format("{}{}", result.tied() ? "=" : "", result.rank());
}

// Which of the columns that not every table has are there.
struct Columns {
  bool flops = false;  // in place of bandwidth
  bool interval = false;
  bool staleness = false;
};

Table start_results(const v1::Result& first, Columns columns) {
  std::vector<std::string> heads = {"rank", "trial", kind_of(first.timing()) + " time"};
  if (columns.interval) heads.emplace_back("95% interval");
  heads.insert(heads.end(), {"gain", columns.flops ? "GFLOP/s" : "GB/s"});
  std::string alignments(heads.size(), '>');
  if (columns.staleness) heads.emplace_back("timing");
  heads.insert(heads.end(), {"checked", "grid", "block"});
  alignments.resize(heads.size(), '<');
  Table table(alignments);
  table.add_row(heads);
  return table;
}

void add_result(const v1::Result& result, Columns columns, Table& table) {
  const v1::Timing& timing = result.timing();
  std::vector<std::string> cells = {describe_rank(result), std::to_string(result.trial()),
                                    format_microseconds(timing.median_us())};
  if (columns.interval) {
    cells.push_back(fmt::format("{:+.1f}% {:+.1f}%",
                                -100 * (1 - timing.low_us() / timing.median_us()),
                                100 * (timing.high_us() / timing.median_us() - 1)));
  }
  cells.push_back(result.gain() > 0 ? fmt::format("{:.2f}x", result.gain()) : "-");
  cells.push_back(format_figure(columns.flops ? result.gflops() : result.gigabytes_per_second()));
  if (columns.staleness) cells.emplace_back(result.stale() ? "stale" : "current");
  cells.push_back(describe_check(result.check()));
  if (result.launches_size() > kMostLaunchesListed) {
    cells.push_back(fmt::format("{} launches", result.launches_size()));
    return table.add_row(std::move(cells));
  }
  const size_t shared_cells = cells.size();
  for (const v1::Launch& launch : result.launches()) {
    cells.insert(cells.end(), {grid_of(launch), block_of(launch)});
    table.add_row(cells);
    cells.assign(shared_cells, "");
  }
}

std::string describe_sizes(const google::protobuf::Map<std::string, int64_t>& values) {
  std::vector<std::string> sizes;
  for (const auto& [name, value] : sorted(values)) {
    sizes.push_back(fmt::format("{}={}", name, value));
  }
  return fmt::format("{}", fmt::join(sizes, ","));
}

std::string describe_transfer(const v1::Manifest& manifest) {
  if (!manifest.has_transferred_from()) return "";
  const v1::Transfer& origin = manifest.transferred_from();
  return fmt::format(
      "Transferred, not tuned. It passed its check ({}) with the options of trial {}:\n"
      "  {}{}{} on {}, with {} numerics{}\n",
      describe_check(manifest.check()), origin.trial(), origin.name(),
      origin.sizes().empty() ? "" : " at ", describe_sizes(origin.sizes()), origin.target(),
      enum_word(v1::Numerics_Name(origin.numerics()), "NUMERICS_"),
      origin.same_program() ? "" : ", a program of the same structure");
}

std::string explain_marks(const std::vector<v1::Result>& results) {
  std::string text;
  if (std::ranges::any_of(results, &v1::Result::tied)) {
    text += "= is a tie with the winner, which only a gain above the noise displaces.\n";
  }
  std::string last_reasons;
  for (const v1::Result& result : results) {
    std::string reasons = fmt::format("{}", fmt::join(result.stale_reasons(), "; "));
    if (reasons == last_reasons) continue;
    text += fmt::format("Stale from rank {}: {}.\n", result.rank(), reasons);
    last_reasons = std::move(reasons);
  }
  return results.front().stale() ? text + "`tctune tune --refresh` times the best again.\n" : text;
}

// Who started it, and then the others who want it.
std::string describe_users(const v1::Job& job) {
  std::string users = job.user();
  for (const std::string& user : job.users()) {
    if (user != job.user()) users.append(",").append(user);
  }
  return users;
}

// A long list ends in a count of the rest.
std::string abridge(std::vector<std::string> items) {
  constexpr size_t kMostItems = 3;
  const size_t count = items.size();
  items.resize(std::min(count, kMostItems));
  return fmt::format("{}{}", fmt::join(items, ","),
                     count > kMostItems ? fmt::format(" +{}", count - kMostItems) : "");
}

// Such as "3-5,9".
std::string describe_lines(const Extents& lines) {
  std::vector<std::string> runs;
  for (int first = 0, last = 0; first < lines.size(); first = ++last) {
    while (last + 1 < lines.size() && lines[last + 1] - 1 == lines[last]) ++last;
    runs.push_back(first == last ? std::to_string(lines[first])
                                 : fmt::format("{}-{}", lines[first], lines[last]));
  }
  return abridge(std::move(runs));
}

// Those of the best mapping, by their share of its time. Empty for a job that has none.
std::string describe_stages(const v1::Job& job) {
  constexpr size_t kKeyDigits = 8;
  if (job.stages().empty() || !job.has_best()) return "";
  std::vector<v1::JobStage> stages(job.stages().begin(), job.stages().end());
  std::ranges::stable_sort(stages, std::greater(), &v1::JobStage::share);
  const auto time = [](double time_us) { return time_us > 0 ? format_microseconds(time_us) : "-"; };
  Table table("<<<>>>>><");
  table.add_row({"stage", "stores", "lines", "runs", "trials", "default", "best", "share"});
  int whole_trials = job.trials_run();
  int other_trials = 0;
  for (const v1::JobStage& stage : stages) {
    whole_trials -= stage.trials_run();
    if (stage.positions().empty()) {
      other_trials += stage.trials_run();
      continue;
    }
    std::vector<std::string> cells = {stage.key().empty() ? "-" : stage.key().substr(0, kKeyDigits),
                                      abridge({stage.tensors().begin(), stage.tensors().end()}),
                                      describe_lines(stage.lines()),
                                      std::to_string(stage.positions_size()),
                                      std::to_string(stage.trials_run()),
                                      time(stage.default_us()),
                                      time(stage.best_us()),
                                      fmt::format("{:.0f}%", 100 * stage.share())};
    if (stage.reused()) cells.emplace_back("reused");
    table.add_row(std::move(cells));
  }
  return fmt::format(
      "\n{}\nTimes are {}, for one run of a stage. The whole program had {}{}.\n",
      table.to_string(), kind_of(job.best().timing()), plural(std::max(whole_trials, 0), "trial"),
      other_trials == 0 ? ""
                        : fmt::format(", and stages of other fusion levels had {}", other_trials));
}

void add_counters(const v1::Counters& counters, Table& table) {
  table.add_row({"  warp instructions", format_count(counters.warp_instructions())});
  if (counters.shared_wavefronts() > 0) {
    table.add_row(
        {"  shared wavefronts",
         fmt::format("{} ({} without bank conflicts)", format_count(counters.shared_wavefronts()),
                     format_count(counters.ideal_shared_wavefronts()))});
  }
  for (const auto& [tensor, sectors] : sorted(counters.tensor_sectors())) {
    table.add_row({"  sectors of " + tensor,
                   fmt::format("{} ({})", format_count(sectors), format_bytes(sectors * 32))});
  }
}

std::string describe_launch(const v1::LaunchProfile& launch, const v1::Timing& timing) {
  Table table("<<");
  if (launch.time_us() > 0) {
    table.add_row({"  " + kind_of(timing) + " time", format_microseconds(launch.time_us())});
  }
  if (!launch.limit().empty()) table.add_row({"  limit", launch.limit()});
  if (launch.roofline_us() > 0) {
    table.add_row({"  roofline time", format_microseconds(launch.roofline_us())});
  }
  table.add_row({"  registers", fmt::format("{} a thread, {} spilled", launch.registers(),
                                            format_bytes(launch.spill_bytes()))});
  table.add_row({"  shared memory", format_bytes(launch.shared_bytes()) + " a block"});
  table.add_row({"  occupancy", fmt::format("{:.0f}%", 100 * launch.occupancy())});
  if (launch.has_counters()) add_counters(launch.counters(), table);
  return launch.kernel() + "\n" + table.to_string();
}

}  // namespace

std::string describe_time(const v1::Timing& timing) {
  return fmt::format("{} ({})", format_microseconds(timing.median_us()), kind_of(timing));
}

std::string describe_device(const v1::DeviceInfo& device) {
  if (device.kind() == v1::DEVICE_KIND_CPU) return "the CPU";
  if (device.kind() == v1::DEVICE_KIND_CUDA) return device.target().model();
  return "the emulator, for " + device.target().model();
}

std::string describe_program(const v1::InspectResponse& program) {
  Table tensors("<<<");
  for (const v1::TensorInfo& input : program.inputs()) {
    tensors.add_row({"  input", input.name(), format_tensor_type(input.dtype(), input.shape())});
  }
  for (const v1::TensorInfo& output : program.outputs()) {
    tensors.add_row(
        {"  output", output.name(), format_tensor_type(output.dtype(), output.shape())});
  }
  Table costs("<<");
  costs.add_row({"operations", format_count(program.flops())});
  costs.add_row({"least bytes moved", format_bytes(program.min_bytes())});
  costs.add_row({"memory of inputs", format_bytes(program.input_bytes())});
  costs.add_row({"memory of all tensors", format_bytes(program.total_bytes())});
  costs.add_row({"peak memory", format_bytes(program.peak_bytes())});
  costs.add_row({"key", program.key()});
  return fmt::format("{}\n{}\n{}{}{}", program.name(), tensors.to_string(), costs.to_string(),
                     program.has_dump() ? "\n" : "", program.dump());
}

std::string describe_bundle(const v1::Manifest& manifest, const std::string& folder) {
  Table table("<<<>");
  table.add_row({"  kernel", "grid", "block", "dynamic shared"});
  for (const v1::Launch& launch : manifest.launches()) {
    table.add_row({"  " + launch.kernel(), grid_of(launch), block_of(launch),
                   format_bytes(launch.dynamic_shared_bytes())});
  }
  return fmt::format(
      "Wrote {} to {}: {} ({}), {}\n{}{}", manifest.name(), folder, manifest.target(),
      manifest.arch(),
      manifest.has_timing() ? describe_time(manifest.timing()) : "not checked or timed",
      table.to_string(), describe_transfer(manifest));
}

std::string describe_results(std::vector<v1::Result> results) {
  const v1::Result& first = results.front();
  // A tie in an earlier ranking is with another winner than the one at the top of the table.
  for (v1::Result& result : results) {
    if (!std::ranges::equal(result.stale_reasons(), first.stale_reasons())) result.set_tied(false);
  }
  const Columns columns = {
      .flops = first.gflops() > kComputeBoundIntensity * first.gigabytes_per_second(),
      .interval = is_measured(first),
      .staleness = results.back().stale()};
  Table table = start_results(first, columns);
  for (const v1::Result& result : results) add_result(result, columns, table);
  const int stages = first.options().stages_size();
  return fmt::format(
      "{}\nTimes are {}. Gain is over the default mapping.\n{}Options of rank {}: {}\n",
      table.to_string(), where_timed(first.timing()), explain_marks(results), first.rank(),
      stages > kMostLaunchesListed ? fmt::format("{} stages, which --json lists", stages)
                                   : to_compact_json(first.options()));
}

std::string describe_staleness(const v1::Result& result) {
  if (!result.stale()) return "";
  return fmt::format("the timing is stale: {}; `tctune tune --refresh` times it again",
                     fmt::join(result.stale_reasons(), "; "));
}

std::string describe_job(const v1::Job& job) {
  std::vector<std::string> outcomes;
  for (int outcome = v1::OUTCOME_OK; outcome <= v1::Outcome_MAX; ++outcome) {
    const std::string name = enum_word(v1::Outcome_Name(outcome), "OUTCOME_");
    if (const auto count = job.outcomes().find(name);
        count != job.outcomes().end() && count->second > 0) {
      outcomes.push_back(fmt::format("{} {}", count->second, name));
    }
  }
  const int retimed = job.results_retimed();
  return fmt::format("Job {} ({}) {}: {} in {}{}{}\n{}", job.job(), job.name(), state_of(job),
                     plural(job.trials_run(), "new trial"), format_elapsed(job.elapsed_seconds()),
                     outcomes.empty() ? "" : fmt::format(" ({})", fmt::join(outcomes, ", ")),
                     retimed == 0 ? "" : ", and " + plural(retimed, "result") + " timed again",
                     describe_stages(job));
}

std::string describe_jobs(const v1::ListJobsResponse& page) {
  if (page.jobs().empty()) return "No jobs.\n";
  const bool has_users = !std::ranges::all_of(page.jobs(), &std::string::empty, &v1::Job::user);
  const bool has_waits =
      !std::ranges::all_of(page.jobs(), &std::string::empty, &v1::Job::wait_reason);
  Table table("<<<<<>><<<");
  const auto add_row = [&](std::vector<std::string> cells, std::string users, std::string wait) {
    if (has_users) cells.push_back(std::move(users));
    if (has_waits) cells.push_back(std::move(wait));
    table.add_row(std::move(cells));
  };
  add_row({"job", "state", "program", "sizes", "target", "trials", "best", "started"}, "users",
          "waiting");
  for (const v1::Job& job : page.jobs()) {
    add_row({job.job(), state_of(job), job.name(), describe_sizes(job.request().problem().sizes()),
             job.device().target().name(), std::to_string(job.trials_run()),
             job.has_best() ? describe_time(job.best().timing()) : "-",
             absl::FormatTime("%F %T", absl::FromUnixSeconds(job.create_time().seconds()),
                              absl::LocalTimeZone())},
            describe_users(job), job.wait_reason());
  }
  return table.to_string();
}

std::string describe_profile(const v1::Profile& profile) {
  const v1::Timing& timing = profile.timing();
  std::string text =
      fmt::format("{}, {}\n", format_microseconds(timing.median_us()), where_timed(timing));
  if (timing.samples() > 0) {
    text += fmt::format("The median of {}; its 95% interval is {} to {}\n",
                        plural(timing.samples(), "sample"), format_microseconds(timing.low_us()),
                        format_microseconds(timing.high_us()));
  }
  for (const v1::LaunchProfile& launch : profile.launches()) {
    text += "\n" + describe_launch(launch, timing);
  }
  return text;
}

std::string describe_server(const v1::DescribeServerResponse& server,
                            const std::optional<std::string>& address,
                            const v1::ListWorkersResponse& fleet) {
  Table table("<<");
  if (address) {
    table.add_row({"server", *address});
    table.add_row(
        {"user", server.user().empty()
                     ? "none: it has no tokens, so anyone may do anything"
                     : fmt::format("{}, with the role {}", server.user(), server.role())});
  }
  table.add_row({"tctune", server.versions().tctune()});
  if (fleet.uses_workers()) {
    const auto up =
        std::ranges::count(fleet.workers(), v1::WORKER_STATE_UP, &v1::WorkerStatus::state);
    table.add_row({"workers", fmt::format("{} of {} up; `tctune workers` lists them", up,
                                          fleet.workers_size())});
  } else if (server.has_gpu()) {
    const v1::Target& gpu = server.gpu().target();
    table.add_row({"GPU", fmt::format("{} (sm_{}, {})", gpu.model(), gpu.compute_capability(),
                                      plural(gpu.multiprocessors(), "SM"))});
    table.add_row({"driver", server.gpu().driver_version()});
  } else {
    table.add_row({"GPU", "none, so the emulator runs kernels and times are estimates"});
    table.add_row({"driver", server.gpu_error()});
  }
  table.add_row({"NVRTC", server.nvrtc_error().empty() ? server.versions().nvrtc()
                                                       : "unusable: " + server.nvrtc_error()});
  table.add_row({"database", server.database()});
  if (!server.database_error().empty()) table.add_row({"", "unusable: " + server.database_error()});
  table.add_row({"cores", std::to_string(server.cores())});
  table.add_row({"default target", server.default_target()});
  std::vector<std::string> targets;
  for (const v1::Target& target : server.targets()) targets.push_back(target.name());
  table.add_row({"targets", fmt::format("{}", fmt::join(targets, ", "))});
  return table.to_string();
}

std::string describe_workers(const v1::ListWorkersResponse& fleet) {
  if (!fleet.uses_workers()) return "No workers: this server runs kernels itself.\n";
  Table table("<<<<>>><");
  table.add_row({"worker", "state", "host", "device", "tasks", "trials", "lost", "last error"});
  for (const v1::WorkerStatus& worker : fleet.workers()) {
    const bool has_answered = worker.has_device();
    table.add_row(
        {worker.address(), enum_word(v1::WorkerState_Name(worker.state()), "WORKER_STATE_"),
         has_answered ? worker.host() : "-", has_answered ? describe_device(worker.device()) : "-",
         std::to_string(worker.tasks_size()), format_count(worker.trials()),
         format_count(worker.lost_tasks()),
         worker.last_error().substr(0, worker.last_error().find('\n'))});
  }
  std::string text = fleet.workers().empty() ? "No worker has been found.\n" : table.to_string();
  if (fleet.waiting_tasks() > 0) {
    text += fmt::format("Waiting for a free worker: {}\n", plural(fleet.waiting_tasks(), "task"));
  }
  return text;
}

}  // namespace tctune::cli
