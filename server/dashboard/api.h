#pragma once

#include "server/operations/route.h"

namespace tctune::server {

class Gate;
class Methods;

// The JSON API of docs/http.md. Each route calls the handlers of `methods`, with the role and the
// limits that rules.cc gives its method. The gate must outlive the routes.
Routes api_routes(const Methods& methods, Gate& gate);

}  // namespace tctune::server
