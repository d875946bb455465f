#include "codegen/lang/gradient/work_limit.h"

#include <limits>

#include "proto/error.h"

namespace tctune::lang::gradient {
namespace {

constexpr int64_t kMostSteps = 400'000'000;
constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

thread_local int64_t steps_left = kUnlimited;

}  // namespace

WorkLimit::WorkLimit() { steps_left = kMostSteps; }

WorkLimit::~WorkLimit() { steps_left = kUnlimited; }

void spend_work(int64_t steps) {
  steps_left -= steps;
  if (steps_left >= 0) return;
  throw InputError(
      "the program is too complex to differentiate; give dimensions that are equal one name, "
      "write numbers for its sizes, or split it");
}

}  // namespace tctune::lang::gradient
