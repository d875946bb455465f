#include <fmt/core.h>

#include <array>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/destination.h"
#include "client/cli/following.h"
#include "client/cli/kernel_list.h"
#include "client/cli/reports.h"
#include "client/cli/requests.h"
#include "client/cli/service.h"
#include "client/cli/traces.h"
#include "client/cli/values.h"

namespace tctune::cli {
namespace {

constexpr int kRowsAfterTuning = 5;
constexpr int kLargestPage = 500;

// An empty one, as from an unset variable, would quietly mean something else.
std::string request_id_of(const Arguments& arguments) {
  if (arguments.request_id == "") throw InputError("--request-id needs a text, and it is empty");
  return as_utf8(arguments.request_id.value_or(""));
}

v1::JobState parse_state(std::string_view word) {
  constexpr std::array kStates = {v1::JOB_STATE_QUEUED,    v1::JOB_STATE_RUNNING,
                                  v1::JOB_STATE_SUCCEEDED, v1::JOB_STATE_FAILED,
                                  v1::JOB_STATE_CANCELLED, v1::JOB_STATE_ABANDONED};
  return kStates.at(parse_choice(
      "--state", word, {"queued", "running", "succeeded", "failed", "cancelled", "abandoned"}));
}

v1::StartJobRequest job_request(const Arguments& arguments) {
  v1::StartJobRequest request;
  *request.mutable_problem() = problem_of(arguments);
  request.set_target(target_of(arguments));
  request.set_device(device_of(arguments));
  *request.mutable_options() = options_of(arguments);
  if (arguments.trials) request.set_trials(parse_count("--trials", *arguments.trials));
  if (arguments.time) request.set_seconds(parse_seconds(*arguments.time));
  if (arguments.seed) request.set_seed(parse_seed(*arguments.seed));
  if (arguments.keep) request.set_keep(parse_count("--keep", *arguments.keep));
  request.set_request_id(request_id_of(arguments));
  request.set_refresh(arguments.refresh);
  request.set_strategy(parse_strategy("--strategy", arguments.strategy.value_or("auto")));
  return request;
}

std::string describe_ending(const Service& service, const v1::Job& job) {
  const std::string summary = describe_job(job) + "\n";
  if (!job.has_best()) return describe_job(job);
  if (job.best().rank() != 1) {
    return summary + "The best that agrees with the pinned options:\n" +
           describe_results({job.best()});
  }
  v1::TopKRequest request;
  *request.mutable_problem() = job.request().problem();
  request.set_target(job.request().target());
  request.set_device(job.device().kind());
  request.set_k(kRowsAfterTuning);
  const v1::TopKResponse ranking = service->top_k(request, service.next_stop());
  return summary + describe_results({ranking.results().begin(), ranking.results().end()});
}

std::string export_best(const Service& service, const v1::Job& job,
                        const Destination& destination) {
  v1::FetchKernelRequest request;
  *request.mutable_problem() = job.request().problem();
  request.set_trial(job.best().trial());
  return "\n" + destination.write(service->fetch_kernel(request, service.next_stop()).bundle());
}

// Also after an interrupt, and of a job that failed.
void write_trace(const Service& service, const v1::Job& job, const std::optional<TraceFile>& file) {
  if (!file) return;
  v1::ListTrialsRequest request;
  request.set_job(job.job());
  request.set_request_id(job.request_id());
  request.set_page_size(kLargestPage);
  std::vector<v1::Trial> trials;
  do {
    const v1::ListTrialsResponse page = service->list_trials(request, service.next_stop());
    trials.insert(trials.end(), page.trials().begin(), page.trials().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  note(file->write(trace_of_job(job, trials)));
}

ExitStatus tune_detached(const Arguments& arguments) {
  if (arguments.out) throw InputError("--detach takes no --out; `tctune fetch` writes the result");
  if (arguments.trace) {
    throw InputError("--detach takes no --trace; `tctune watch JOB --trace FILE` writes it");
  }
  if (!server_address(arguments)) {
    throw InputError("--detach needs --server, because without one a job ends with its command");
  }
  const v1::StartJobRequest request = job_request(arguments);
  const v1::Job job = start_job(Service(arguments, Reconnect::kYes), request);
  introduce(job);
  if (!job.wait_reason().empty()) note("queued: " + job.wait_reason());
  print_result(arguments, job, job.job() + "\n");
  return ExitStatus::kDone;
}

}  // namespace

ExitStatus tune(const Arguments& arguments) {
  if (arguments.emit && !arguments.out) throw InputError("--emit needs --out");
  if (names_kernel_list(arguments.path)) return tune_list(arguments);
  if (arguments.detach) return tune_detached(arguments);
  const v1::StartJobRequest request = job_request(arguments);
  std::optional<Destination> destination;
  if (arguments.out) destination.emplace(arguments);
  std::optional<TraceFile> trace;
  if (arguments.trace) trace.emplace(arguments);

  const Service service(arguments, Reconnect::kYes);
  const v1::Job job = run_job(service, request);

  print_result(arguments, job, arguments.json ? "" : describe_ending(service, job));
  warn(job.best().check().warning());
  write_trace(service, job, trace);
  require_result(job);
  if (destination) {
    const std::string written = export_best(service, job, *destination);
    if (!arguments.json) print(written);
  }
  return ExitStatus::kDone;
}

ExitStatus jobs(const Arguments& arguments) {
  const int limit = parse_count("--limit", arguments.count.value_or("50"));
  v1::ListJobsRequest request;
  if (arguments.state) request.set_state(parse_state(*arguments.state));
  request.set_user(as_utf8(arguments.user.value_or("")));
  const Service service(arguments);
  v1::ListJobsResponse listed;
  listed.set_next_page_token(as_utf8(arguments.page.value_or("")));
  do {
    request.set_page_size(limit - listed.jobs_size());
    request.set_page_token(listed.next_page_token());
    listed.clear_next_page_token();
    listed.MergeFrom(service->list_jobs(request, service.stop()));
  } while (listed.jobs_size() < limit && !listed.next_page_token().empty());
  print_result(arguments, listed, describe_jobs(listed));
  if (!listed.next_page_token().empty()) {
    note(fmt::format("There are older jobs; --limit lists more, and --page {} the next ones.",
                     listed.next_page_token()));
  }
  return ExitStatus::kDone;
}

ExitStatus watch(const Arguments& arguments) {
  std::optional<TraceFile> trace;
  if (arguments.trace) trace.emplace(arguments);
  const Service service(arguments, Reconnect::kYes);
  v1::Job job = service->get_job(as_utf8(arguments.job), service.stop());
  if (!follow(service, job)) {
    note(fmt::format("Detached. The job goes on; `tctune cancel {}` stops it.", job.job()));
    print_result(arguments, job, describe_job(job));
    write_trace(service, job, trace);
    return ExitStatus::kDone;
  }
  print_result(arguments, job, arguments.json ? "" : describe_ending(service, job));
  warn(job.best().check().warning());
  write_trace(service, job, trace);
  require_result(job);
  return ExitStatus::kDone;
}

ExitStatus cancel(const Arguments& arguments) {
  v1::CancelJobRequest request;
  request.set_job(as_utf8(arguments.job));
  request.set_request_id(request_id_of(arguments));
  const Service service(arguments);
  const v1::Job job = service->cancel_job(request, service.stop());
  if (goes_on(job)) note("Your request is withdrawn. The job goes on for others who asked for it.");
  print_result(arguments, job, describe_job(job));
  return ExitStatus::kDone;
}

}  // namespace tctune::cli
