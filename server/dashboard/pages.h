#pragma once

#include "server/operations/route.h"

namespace tctune::server {

// The dashboard's page at the URL of every view, and its assets. They hold no data, so they need no
// token.
Routes page_routes();

}  // namespace tctune::server
