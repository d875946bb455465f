#pragma once

#include <stdexcept>
#include <string>

#include "proto/error.h"

namespace tctune::runtime {

// The bundle is damaged, is of a newer format, or does not agree with its own binary.
class BundleError : public InputError {
 public:
  using InputError::InputError;
};

// A launch was given something that the plan cannot use. Nothing was launched.
class ArgumentError : public InputError {
 public:
  using InputError::InputError;
};

// A call of the CUDA driver failed.
class DriverError : public std::runtime_error {
 public:
  DriverError(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

  // The CUresult.
  int code() const { return code_; }
  // Whether every later CUDA call of this process will fail too.
  bool sticky() const;

 private:
  int code_;
};

// This process cannot use a GPU at all.
class NoDriverError : public std::runtime_error {
 public:
  enum class Reason {
    kNoLibrary,    // no driver is installed
    kStubLibrary,  // the toolkit's link-time stub was found instead of a driver
    kNoDevice,     // the driver sees no GPU
    kTooOld,       // the driver predates CUDA 12
    kBroken,       // the driver would not start
  };

  NoDriverError(Reason reason, const std::string& message)
      : std::runtime_error(message), reason_(reason) {}

  Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

}  // namespace tctune::runtime
