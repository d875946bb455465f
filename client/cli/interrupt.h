#pragma once

#include <stop_token>

namespace tctune::cli {

// From the first call on, Ctrl-C, SIGTERM and SIGHUP request a stop on this token and no longer end
// the process. One that comes a second or more after the first still does.
//
// Commands call this once they have read their input, so that a stalled pipe can be interrupted.
std::stop_token catch_interrupts();

}  // namespace tctune::cli
