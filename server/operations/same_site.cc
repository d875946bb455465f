#include "server/operations/same_site.h"

#include <absl/strings/ascii.h>
#include <arpa/inet.h>
#include <fmt/format.h>

#include "server/access/errors.h"

namespace tctune::server {
namespace {

std::optional<std::string> lower_header(const HttpRequest& request, const std::string& name) {
  const auto found = request.headers.find(name);
  if (found == request.headers.end()) return std::nullopt;
  return absl::AsciiStrToLower(found->second);
}

// The port is not compared, since a tunnel changes it.
std::string without_port(const std::string& host) {
  const size_t last = host.find_last_not_of("0123456789");
  return last != std::string::npos && host[last] == ':' ? host.substr(0, last) : host;
}

bool is_always_loopback(const std::string& name) {
  in_addr number{};
  if (inet_pton(AF_INET, name.c_str(), &number) == 1) return ntohl(number.s_addr) >> 24 == 127;
  return name == "localhost" || name == "[::1]";
}

}  // namespace

void require_same_site(const HttpRequest& request,
                       const std::optional<std::string>& loopback_host) {
  const std::optional<std::string> host = lower_header(request, "host");
  if (loopback_host && host) {
    const std::string name = without_port(*host);
    if (!is_always_loopback(name) && name != absl::AsciiStrToLower(*loopback_host)) {
      throw PermissionError(fmt::format(
          "this server listens on loopback, so the Host header must name localhost, not '{}'",
          *host));
    }
  }
  const std::optional<std::string> origin = lower_header(request, "origin");
  if (origin && (!host || (*origin != "http://" + *host && *origin != "https://" + *host))) {
    throw PermissionError(fmt::format("pages from '{}' may not use this server", *origin));
  }
  // An image or a script of another site is asked for with no Origin. A link may still be followed.
  const std::string site = lower_header(request, "sec-fetch-site").value_or("none");
  const bool follows_link = request.method == "GET" &&
                            lower_header(request, "sec-fetch-mode") == "navigate" &&
                            lower_header(request, "sec-fetch-dest") == "document";
  if (site != "none" && site != "same-origin" && !follows_link) {
    throw PermissionError("pages from other sites may not use this server");
  }
}

}  // namespace tctune::server
