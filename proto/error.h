#pragma once

#include <stdexcept>

// The failures that cross folders. server/ maps them to gRPC codes and the CLI to exit statuses.
// Any other exception is a fault of tctune or of its surroundings.
namespace tctune {

// The request is at fault. The message names the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The target cannot run these options. Bad input when a user gave them, an outcome in a search.
class InfeasibleError : public InputError {
 public:
  using InputError::InputError;
};

// Nothing stored matches the request.
class NotFoundError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The caller's stop token ended the work.
class CancelledError : public std::runtime_error {
 public:
  CancelledError() : std::runtime_error("cancelled") {}
};

}  // namespace tctune
