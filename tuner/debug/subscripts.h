#pragma once

#include <optional>
#include <stop_token>

#include "tuner/debug/evaluator.h"
#include "tuner/debug/listing.h"

namespace tctune::debug {

// The subscript that is out of range at the earliest point of the statement. A read does not count
// in the branch of a ?: that is not chosen, nor on the right of a && or || that the left settles.
std::optional<v1::Finding> find_bad_subscript(const Listing& listing,
                                              const lang::Statement& statement,
                                              const Contents& contents,
                                              const std::stop_token& stop);

}  // namespace tctune::debug
