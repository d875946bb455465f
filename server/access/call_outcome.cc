#include "server/access/call_outcome.h"

#include <grpc/status.h>
#include <grpc/support/log.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "db/connection.h"
#include "proto/error.h"
#include "server/access/errors.h"
#include "server/access/rate.h"
#include "server/limit_error.h"
#include "server/operations/log.h"
#include "server/operations/metrics.h"
#include "tuner/measure/machine_error.h"

namespace tctune::server {
namespace {

// A status travels in metadata, at up to three bytes for each of its own, and clients drop a call
// with more than 8 KiB of that.
constexpr size_t kLongestMessage = 2400;
constexpr int kLoggedRefusalsPerSecond = 10;

constexpr std::array<std::string_view, 17> kCodeNames = {
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

CallOutcome failure(grpc_status_code code, std::string message) {
  if (message.size() > kLongestMessage) {
    size_t end = kLongestMessage;
    while (end > 0 && (message[end] & 0xc0) == 0x80) --end;  // not inside a UTF-8 character
    message.replace(end, std::string::npos, "...");
  }
  return {.code = code, .message = std::move(message)};
}

LogLevel level_of(const Rule& rule, int code) {
  switch (code) {
    case GRPC_STATUS_INTERNAL:
      return LogLevel::kError;
    case GRPC_STATUS_UNAUTHENTICATED:
    case GRPC_STATUS_PERMISSION_DENIED:
    case GRPC_STATUS_RESOURCE_EXHAUSTED:
      return may_log_refusal() ? LogLevel::kWarning : LogLevel::kDebug;
    default:
      // What an admin does to the database is worth a record. A worker's trials are too many.
      return rule.role == Role::kAdmin && rule.weight == Weight::kHeavy ? LogLevel::kInfo
                                                                        : LogLevel::kDebug;
  }
}

void log_grpc_message(gpr_log_func_args* entry) {
  // The process is about to abort, before the log could write this.
  if (std::string_view(entry->message).starts_with("assertion failed")) {
    std::fprintf(stderr, "%s:%d: %s\n", entry->file, entry->line, entry->message);
  } else if (may_log_refusal()) {
    log_warning("grpc_message", {{"error", entry->message}});
  }
}

}  // namespace

std::string_view code_name(int code) { return kCodeNames.at(code); }

bool may_log_refusal() {
  static std::mutex mutex;
  static Rate rate;
  const std::lock_guard lock(mutex);
  return rate.take(kLoggedRefusalsPerSecond).count() == 0;
}

void log_grpc_messages() {
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function(log_grpc_message);
}

CallOutcome outcome_of_exception() {
  try {
    throw;
  } catch (const InputError& error) {
    return failure(GRPC_STATUS_INVALID_ARGUMENT, error.what());
  } catch (const NotFoundError& error) {
    return failure(GRPC_STATUS_NOT_FOUND, error.what());
  } catch (const CancelledError& error) {
    return failure(GRPC_STATUS_CANCELLED, error.what());
  } catch (const AuthenticationError& error) {
    return failure(GRPC_STATUS_UNAUTHENTICATED, error.what());
  } catch (const PermissionError& error) {
    return failure(GRPC_STATUS_PERMISSION_DENIED, error.what());
  } catch (const UnavailableError& error) {
    return failure(GRPC_STATUS_UNAVAILABLE, error.what());
  } catch (const BusyError& error) {
    CallOutcome outcome = failure(GRPC_STATUS_RESOURCE_EXHAUSTED, error.what());
    outcome.retry_after = error.retry_after();
    return outcome;
  } catch (const LimitError& error) {
    return failure(GRPC_STATUS_RESOURCE_EXHAUSTED, error.what());
  } catch (const db::DiskFullError& error) {
    return failure(GRPC_STATUS_RESOURCE_EXHAUSTED, error.what());
  } catch (const measure::NoWorkerError& error) {
    return failure(GRPC_STATUS_FAILED_PRECONDITION, error.what());
  } catch (const std::bad_alloc&) {
    return failure(GRPC_STATUS_RESOURCE_EXHAUSTED, "the server ran out of memory");
  } catch (const std::exception& error) {
    return failure(GRPC_STATUS_INTERNAL, error.what());
  } catch (...) {
    return failure(GRPC_STATUS_INTERNAL, "an unknown exception");
  }
}

void record_call(const Rule& rule, std::string_view user, std::string_view peer,
                 const CallOutcome& outcome, std::chrono::steady_clock::time_point start) {
  const std::chrono::steady_clock::duration time = std::chrono::steady_clock::now() - start;
  metrics::count_grpc_request(rule.path, outcome.code, time);
  const LogLevel level = level_of(rule, outcome.code);
  const std::string_view code = code_name(outcome.code);
  if (outcome.code == GRPC_STATUS_OK) {
    log_event(level, "call",
              {{"method", rule.name()}, {"user", user}, {"code", code}, {"seconds", time}});
    return;
  }
  log_event(level, "call",
            {{"method", rule.name()},
             {"user", user},
             {"code", code},
             {"seconds", time},
             {"peer", peer},
             {"error", outcome.message}});
}

}  // namespace tctune::server
