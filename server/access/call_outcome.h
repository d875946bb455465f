#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "server/access/rules.h"

namespace tctune::server {

// How a gRPC call ended.
struct CallOutcome {
  int code = 0;  // a grpc::StatusCode
  std::string message;
  // Set only if the call did nothing, and may succeed later.
  std::optional<std::chrono::milliseconds> retry_after;
};

// The one place where exceptions become status codes. Call it while handling one.
CallOutcome outcome_of_exception();

// Such as "NOT_FOUND".
std::string_view code_name(int code);

// A flood of refusals must not push everything else out of the log. Each true uses up some of a
// rate that all listeners share.
bool may_log_refusal();

// The one place where calls are logged and counted. `peer` is empty if it is not known.
void record_call(const Rule& rule, std::string_view user, std::string_view peer,
                 const CallOutcome& outcome, std::chrono::steady_clock::time_point start);

// From now on gRPC's own messages, such as one for each failed handshake, go to the log and not
// raw to standard error. It does nothing if GRPC_VERBOSITY is set.
void log_grpc_messages();

}  // namespace tctune::server
