#pragma once

#include <stop_token>

#include "tuner/debug/evaluator.h"
#include "tuner/debug/listing.h"

namespace tctune::debug {

// Goes through a program's statements in order, given what a device computed for each. Only what a
// statement stores counts, so an exp() may overflow on its way to a sigmoid's 0.
v1::RunCheck check_statements(const Listing& listing, const Contents& contents,
                              const std::stop_token& stop);

}  // namespace tctune::debug
