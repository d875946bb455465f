#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/access/rules.h"
#include "server/caller.h"

namespace tctune::server {

struct HttpRequest {
  std::string method;
  // Percent-decoded, as the parameters and the query are.
  std::string path;
  // What the pattern's {names} matched.
  std::map<std::string, std::string> parameters;
  std::multimap<std::string, std::string> query;
  // By lower-case name, and without authorization.
  std::map<std::string, std::string> headers;
  std::string body;
  // On a route that needs no role: no user, and the least role.
  Caller caller = {.role = Role::kRead};
  // Requested when the client hangs up or the listener stops.
  std::stop_token stop;
};

// Sends the next part of an answer at once. False when the client has gone.
using HttpWriter = std::function<bool(std::string_view part)>;

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  // If set, it writes the body after the headers have gone, while the request still lives. Should
  // it throw, the answer is left visibly unfinished.
  std::function<void(const HttpWriter&)> stream;
};

// Needs no token. Only for GET, so that nobody unknown can have a body read.
inline constexpr std::optional<Role> kAnyone = std::nullopt;

struct Route {
  // What it throws becomes a JSON error, with the status that goes with its gRPC code.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // A segment {name} of the pattern matches any one segment, and a last {name...} the rest of the
  // path. GET also answers HEAD.
  Route(std::string method, std::string pattern, std::optional<Role> role, Handler handler)
      : method(std::move(method)),
        pattern(std::move(pattern)),
        role(role),
        handler(std::move(handler)) {}
  // For a route that stands for a gRPC method, and so has its role and limits.
  Route(std::string method, std::string pattern, const Rule& rule, Handler handler)
      : Route(std::move(method), std::move(pattern), rule.role, std::move(handler)) {
    weight = rule.weight;
  }

  std::string method;
  std::string pattern;
  std::optional<Role> role;
  Weight weight = Weight::kLight;
  Handler handler;
};

// The first route that matches is taken.
using Routes = std::vector<Route>;

// The parameters, if the path fits the pattern.
std::optional<std::map<std::string, std::string>> match_path(std::string_view pattern,
                                                             std::string_view path);

}  // namespace tctune::server
