#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "codegen/lang/program.h"

// Judges a kernel's results by what Reference::expect wrote. Any thread may call these.
namespace tctune::reference {

size_t value_bytes(const lang::Tensor& tensor);
size_t tolerance_bytes(const lang::Tensor& tensor);  // 0 for an input

// Both spans cover the whole tensor.
struct Expected {
  std::span<const std::byte> values;
  std::span<const std::byte> tolerances;
};

struct Comparison {
  int64_t mismatches = 0;
  // The largest error as a share of its tolerance: at most 1 when all match, and infinite for a
  // difference where none is allowed.
  double worst_share = 0;
  std::string message;  // about the worst element; empty when all match

  bool matches() const { return mismatches == 0; }
};

// Compares the elements in `got`, the first of which is element `first` of the tensor in row-major
// order. Any NaN matches an expected NaN, and the two zeros match each other.
Comparison compare(const lang::Tensor& tensor, const Expected& expected,
                   std::span<const std::byte> got, int64_t first = 0);

// How far the element at this row-major position may be from its expected value. Infinite when
// anything is accepted.
double tolerance_at(const lang::Tensor& tensor, const Expected& expected, int64_t position);

// A warning if more than this share of the tensor is not finite or has no useful bound, so that
// matching it shows little.
std::optional<std::string> weak_check_warning(const lang::Tensor& tensor, const Expected& expected,
                                              double share = 0.5);

}  // namespace tctune::reference
