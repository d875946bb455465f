#include "server/operations/http_error.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "server/access/call_outcome.h"
#include "server/operations/log_line.h"

namespace tctune::server {
namespace {

std::string_view grpc_code(int status) {
  switch (status) {
    case 401:
      return "UNAUTHENTICATED";
    case 403:
      return "PERMISSION_DENIED";
    case 404:
      return "NOT_FOUND";
    case 405:
      return "UNIMPLEMENTED";
    case 408:
      return "DEADLINE_EXCEEDED";
    case 413:
    case 414:
    case 429:
    case 431:
      return "RESOURCE_EXHAUSTED";
    case 503:
      return "UNAVAILABLE";
    default:
      return status < 500 ? "INVALID_ARGUMENT" : "INTERNAL";
  }
}

// By gRPC's code, as google/rpc/code.proto pairs them.
constexpr std::array kStatuses = {200, 499, 500, 400, 504, 404, 409, 403, 429,
                                  400, 409, 400, 501, 500, 503, 500, 401};

HttpResponse make_response(int status, std::string_view code, std::string_view message) {
  HttpResponse response = {
      .status = status,
      .body = fmt::format("{{\"error\":{{\"code\":{},\"status\":\"{}\",\"message\":{}}}}}\n",
                          status, code, json_string(message))};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"tctune\"");
  return response;
}

}  // namespace

HttpResponse error_response(int status, std::string_view message) {
  return make_response(status, grpc_code(status), message);
}

HttpResponse error_response(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const HttpError*>(&error)) {
    return error_response(refusal->status(), error.what());
  }
  const CallOutcome outcome = outcome_of_exception();
  HttpResponse response =
      make_response(kStatuses.at(outcome.code), code_name(outcome.code), outcome.message);
  if (outcome.retry_after) {
    const int64_t seconds = std::chrono::ceil<std::chrono::seconds>(*outcome.retry_after).count();
    response.headers.emplace_back("Retry-After", std::to_string(std::max<int64_t>(seconds, 1)));
  }
  return response;
}

}  // namespace tctune::server
