#pragma once

#include "tctune/v1/gradient.pb.h"

namespace tctune::server {

// Needs neither a device nor the database.
v1::DifferentiateResponse differentiate_program(const v1::DifferentiateRequest& request);

}  // namespace tctune::server
