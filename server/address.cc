#include "server/address.h"

#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdint>
#include <memory>
#include <system_error>

#include "proto/error.h"

namespace tctune::server {
namespace {

bool is_bracketed(std::string_view host) { return host.starts_with('[') && host.ends_with(']'); }

// Returns 0 or an errno.
int try_to_bind(const addrinfo& candidate) {
  const int descriptor = socket(candidate.ai_family, candidate.ai_socktype | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return errno;
  const int yes = 1;  // as gRPC does, so that the closed connections of a last run are no obstacle
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const int error = bind(descriptor, candidate.ai_addr, candidate.ai_addrlen) == 0 ? 0 : errno;
  close(descriptor);
  return error;
}

}  // namespace

Address parse_listen_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? text : text.substr(colon + 1);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  const bool host_is_valid =
      is_bracketed(host) || (host.find_first_of(":/[] ") == std::string_view::npos &&
                             host != "unix" && host != "unix-abstract");
  if (error != std::errc() || end != digits.end() || !host_is_valid) {
    throw InputError(fmt::format(
        "cannot listen on '{}': expected HOST:PORT, [IPV6]:PORT or PORT, with a port up to 65535",
        text));
  }
  return {.host = std::string(host.empty() ? "127.0.0.1" : host), .port = port};
}

void check_available(const Address& address) {
  const std::string& host = address.host;
  const std::string name = is_bracketed(host) ? host.substr(1, host.size() - 2) : host;
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status =
      getaddrinfo(name.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (status != 0) {
    throw InputError(fmt::format("cannot listen on {}: {}", address.text(), gai_strerror(status)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> candidates(first, freeaddrinfo);

  bool usable = false;
  int error = 0;
  for (const addrinfo* candidate = first; candidate != nullptr && error != EADDRINUSE;
       candidate = candidate->ai_next) {
    error = try_to_bind(*candidate);
    usable = usable || error == 0;
  }
  if (!usable || error == EADDRINUSE) {
    throw std::system_error(error, std::generic_category(), "cannot listen on " + address.text());
  }
}

}  // namespace tctune::server
