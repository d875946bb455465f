#include "server/dashboard/api.h"

#include <fmt/core.h>

#include <algorithm>

#include "proto/error.h"
#include "server/dashboard/downloads.h"
#include "server/dashboard/json_calls.h"
#include "server/operations/http_error.h"
#include "tctune/v1/library.pb.h"

namespace tctune::server {
namespace {

constexpr std::string_view kRoot = "/api/v1";

struct PlainRoute {
  const char* method;
  const char* path;  // whose {names} are fields of the request
  const char* call;
};

// Those that are one call and no more. A GET has its request in the URL, and a POST in the body.
constexpr PlainRoute kPlainRoutes[] = {
    {"GET", "/server", "Tuner/DescribeServer"},
    {"GET", "/workers", "Fleet/ListWorkers"},
    {"GET", "/examples", "Library/ListExamples"},
    {"POST", "/inspect", "Tuner/Inspect"},
    {"POST", "/diagnose", "Library/Diagnose"},
    {"POST", "/gradient", "Tuner/Differentiate"},
    {"POST", "/top", "Tuner/TopK"},
    {"POST", "/kernel", "Tuner/FetchKernel"},
    {"GET", "/library", "Library/SearchLibrary"},
    {"GET", "/problems/{key}", "Library/GetProblem"},
    {"GET", "/problems/{key}/trials", "Library/ListProblemTrials"},
    {"GET", "/rankings/{ranking}/table", "Library/TabulateTrials"},
    {"GET", "/jobs", "Tuner/ListJobs"},
    {"POST", "/jobs", "Tuner/StartJob"},
    {"GET", "/jobs/{job}", "Tuner/GetJob"},
    {"POST", "/jobs/{job}/cancel", "Tuner/CancelJob"},
    {"GET", "/jobs/{job}/trials", "Tuner/ListTrials"},
    {"GET", "/jobs/{job}/table", "Library/TabulateTrials"},
};

void read_request(const JsonMethod& method, const HttpRequest& http,
                  google::protobuf::Message& request) {
  std::set<std::string> allowed;
  if (http.method == "POST") {
    read_body(http, request);
  } else {
    allowed = method.plain_fields();
  }
  for (const auto& [name, text] : http.parameters) {
    allowed.erase(name);
    read_field(name, text, request);
  }
  read_query(http, allowed, request);
}

HttpResponse answer_plainly(const JsonMethod& method, const HttpRequest& http) {
  const auto request = method.new_request();
  read_request(method, http, *request);
  const auto response = method.new_response();
  method.call(http, *request, *response);
  return {.body = json_line(*response)};
}

// The routes that take more than one call, or that answer in another form.
class Api {
 public:
  Api(const Methods& methods, Gate& gate)
      : get_problem(methods, gate, "tctune.v1.Library/GetProblem"),
        top_k(methods, gate, "tctune.v1.Tuner/TopK"),
        fetch_kernel(methods, gate, "tctune.v1.Tuner/FetchKernel"),
        get_job(methods, gate, "tctune.v1.Tuner/GetJob"),
        watch_job(methods, gate, "tctune.v1.Tuner/WatchJob"),
        gate_(gate) {}

  HttpResponse top_json(const HttpRequest& http) const {
    return {.body = json_line(top(http, problem_of(http)))};
  }

  HttpResponse top_csv(const HttpRequest& http) const {
    const v1::ProblemSummary problem = problem_of(http);
    return top_as_csv(problem.name(), top(http, problem));
  }

  HttpResponse kernel_json(const HttpRequest& http) const {
    bool binaries = true;
    const auto given = http.query.find("binaries");
    if (given != http.query.end() && !given->second.empty()) {
      binaries = read_truth(given->first, given->second);
    }
    v1::FetchKernelResponse response = kernel(http, {"binaries"});
    if (!binaries) {
      response.mutable_bundle()->clear_ptx();
      response.mutable_bundle()->clear_cubin();
    }
    return {.body = json_line(response)};
  }

  HttpResponse bundle(const HttpRequest& http) const { return bundle_as_archive(kernel(http, {})); }

  HttpResponse watch(const HttpRequest& http) const {
    v1::WatchJobRequest request;
    read_request(watch_job, http, request);
    // Once the stream has begun, a job that is not there could no longer be a 404.
    v1::GetJobRequest probe;
    probe.set_job(request.job());
    probe.set_request_id(request.request_id());
    v1::Job job;
    get_job.call(http, probe, job);
    return {.content_type = "application/x-ndjson",
            .headers = {{"X-Accel-Buffering", "no"}},  // or nginx would hold the lines back
            .stream = [this, &http, request](const HttpWriter& write) {
              try {
                watch_job.stream(http, request, [&](const google::protobuf::Message& step) {
                  if (!write(json_line(step))) throw CancelledError();
                });
              } catch (const std::exception& error) {
                write(error_response(error).body);
                throw;
              }
            }};
  }

  const JsonMethod get_problem;
  const JsonMethod top_k;
  const JsonMethod fetch_kernel;
  const JsonMethod get_job;
  const JsonMethod watch_job;

 private:
  v1::ProblemSummary problem_of(const HttpRequest& http) const {
    v1::GetProblemRequest request;
    read_field("key", http.parameters.at("key"), request);
    v1::ProblemSummary problem;
    get_problem.call(http, request, problem);
    return problem;
  }

  // All K but the first `offset`. Past one page it is a heavy call, since the answer is held whole.
  v1::TopKResponse top(const HttpRequest& http, const v1::ProblemSummary& problem) const {
    v1::TopKRequest request;
    read_query(http, {"target", "device", "k", "offset"}, request);
    const int offset = read_count(http, "offset");
    *request.mutable_problem() = problem.problem();
    const auto next_page = [&] {
      v1::TopKResponse page;
      top_k.call(http, request, page);
      auto& results = *page.mutable_results();
      results.erase(results.begin(), std::ranges::find_if(results, [&](const v1::Result& result) {
                      return result.rank() > offset;
                    }));
      return page;
    };
    v1::TopKResponse all = next_page();
    if (all.next_page_token().empty()) return all;
    const Permit heavy = gate_.begin_heavy_call(http.caller);
    while (!all.next_page_token().empty()) {
      if (http.stop.stop_requested()) throw CancelledError();
      request.set_page_token(std::exchange(*all.mutable_next_page_token(), {}));
      all.MergeFrom(next_page());
    }
    return all;
  }

  // Only stored results: a GET must not be able to use a device, as `nearest` does.
  v1::FetchKernelResponse kernel(const HttpRequest& http, std::set<std::string> allowed) const {
    allowed.insert({"target", "device", "rank", "trial"});
    v1::FetchKernelRequest request;
    read_query(http, allowed, request);
    *request.mutable_problem() = problem_of(http).problem();
    v1::FetchKernelResponse response;
    fetch_kernel.call(http, request, response);
    return response;
  }

  Gate& gate_;
};

}  // namespace

Routes api_routes(const Methods& methods, Gate& gate) {
  Routes routes;
  const auto add = [&](const char* verb, const char* path, const auto& rule, Route::Handler work) {
    routes.emplace_back(verb, fmt::format("{}{}", kRoot, path), rule, std::move(work));
  };
  add("GET", "/access", kAnyone, [&gate](const HttpRequest&) {
    return HttpResponse{
        .body = fmt::format("{{\"tokens_required\":{}}}\n", gate.access().tokens.has_value())};
  });
  for (const PlainRoute& route : kPlainRoutes) {
    const JsonMethod method(methods, gate, fmt::format("tctune.v1.{}", route.call));
    add(route.method, route.path, method.rule(),
        [method](const HttpRequest& http) { return answer_plainly(method, http); });
  }
  const auto api = std::make_shared<const Api>(methods, gate);
  add("GET", "/problems/{key}/top", api->top_k.rule(), std::bind_front(&Api::top_json, api));
  add("GET", "/problems/{key}/top.csv", api->top_k.rule(), std::bind_front(&Api::top_csv, api));
  add("GET", "/problems/{key}/kernel", api->fetch_kernel.rule(),
      std::bind_front(&Api::kernel_json, api));
  add("GET", "/problems/{key}/bundle.tar.gz", api->fetch_kernel.rule(),
      std::bind_front(&Api::bundle, api));
  add("GET", "/jobs/{job}/watch", api->watch_job.rule(), std::bind_front(&Api::watch, api));
  return routes;
}

}  // namespace tctune::server
