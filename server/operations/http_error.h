#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

#include "server/operations/route.h"

namespace tctune::server {

// A refusal that only HTTP has a status for.
class HttpError : public std::runtime_error {
 public:
  HttpError(int status, const std::string& message) : runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

// {"error": {"code": 404, "status": "NOT_FOUND", "message": "..."}}, where `status` is the name of
// the nearest gRPC code.
HttpResponse error_response(int status, std::string_view message);
// With the code that gRPC would give. Call it while handling `error`, unless that is an HttpError.
HttpResponse error_response(const std::exception& error);

}  // namespace tctune::server
