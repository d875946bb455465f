#pragma once

#include <optional>
#include <string>

#include "server/operations/route.h"

namespace tctune::server {

// Throws PermissionError for a request that another site's page may have made in a browser: one
// whose Origin or Sec-Fetch-Site is not this server, or whose Host is a name that anybody could
// have pointed at loopback. `loopback_host` is the host that the server listens on, if that is
// loopback.
void require_same_site(const HttpRequest& request, const std::optional<std::string>& loopback_host);

}  // namespace tctune::server
