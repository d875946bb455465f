#include "server/operations/http_listener.h"

#include <fmt/format.h>

#include <set>

#include "server/access/call_outcome.h"
#include "server/access/call_watcher.h"
#include "server/operations/acceptor.h"
#include "server/operations/http_error.h"
#include "server/operations/http_exchange.h"
#include "server/operations/log.h"
#include "server/operations/metrics.h"
#include "server/operations/same_site.h"
#include "server/operations/tls_context.h"

namespace tctune::server {
namespace {

// What the requests of one listener share.
struct Site {
  Gate& gate;
  Routes routes;
  HttpOptions options;
  std::optional<std::string> loopback_host;
  std::atomic<int> open_requests = 0;
  CallWatcher streams;
};

// Takes one request through the route table and the gate.
class Visit final : public Responder, CallWatcher::Watched {
 public:
  Visit(Site& site, Connection& connection) : site_(site), connection_(connection) {}
  ~Visit() override {
    if (is_watched_) site_.streams.remove(*this);
  }

  std::optional<HttpResponse> admit(HttpRequest& request) override {
    start_ = Connection::Clock::now();
    if (auto header = request.headers.extract("authorization")) authorization_ = header.mapped();
    require_same_site(request, site_.loopback_host);
    if (std::optional<HttpResponse> refusal = find_route(request)) return refusal;
    if (route_->role) {
      request.caller = site_.gate.admit(authorization_, *route_->role,
                                        fmt::format("{} {}", route_->method, route_->pattern));
      user_ = request.caller.user;
      call_ = site_.gate.open_call(request.caller);
      if (route_->weight == Weight::kWatch) weight_ = site_.gate.open_watch(request.caller);
      if (route_->weight == Weight::kHeavy) weight_ = site_.gate.begin_heavy_call(request.caller);
      place_ = take_place();
    }
    return std::nullopt;
  }

  HttpResponse respond(const HttpRequest& request) override {
    HttpResponse response = route_->handler(request);
    if (response.stream && route_->role) {
      site_.streams.add(*this);
      is_watched_ = true;
      response.stream = [this, stream = std::move(response.stream)](const HttpWriter& write) {
        stream([&](std::string_view part) {
          if (!site_.gate.still_allows(authorization_, *route_->role)) connection_.cut();
          return write(part);
        });
      };
    }
    return response;
  }

  // Of the path only the route is kept, since a careless client may have put a token there.
  void finished(int status, const std::string& error) override {
    const auto now = Connection::Clock::now();
    const auto time = now - start_.value_or(now);
    const std::string method = route_ != nullptr ? route_->method : "other";
    const std::string route = route_ != nullptr ? route_->pattern : "other";
    metrics::count_http_request(method, route, status, time);
    LogLevel level = LogLevel::kDebug;
    const bool is_refusal = status == 401 || status == 403 || status == 429;
    if (is_refusal && may_log_refusal()) level = LogLevel::kWarning;
    if (status == 500) level = LogLevel::kError;
    log_event(level, "http_request",
              {{"method", method},
               {"route", route},
               {"code", status},
               {"user", user_},
               {"peer", connection_.peer()},
               {"seconds", time},
               {"error", error}});
  }

 private:
  // A stream that has nothing to say must end with its token too.
  void look(bool thorough) override {
    if (thorough && !site_.gate.still_allows(authorization_, *route_->role)) connection_.cut();
  }

  std::optional<HttpResponse> find_route(HttpRequest& request) {
    const std::string method = request.method == "HEAD" ? "GET" : request.method;
    std::set<std::string> allowed;
    for (const Route& route : site_.routes) {
      auto parameters = match_path(route.pattern, request.path);
      if (!parameters) continue;
      if (route.method == method) {
        route_ = &route;
        request.parameters = std::move(*parameters);
        return std::nullopt;
      }
      allowed.insert(route.method);
    }
    if (allowed.empty()) return error_response(404, "there is nothing at " + request.path);
    if (allowed.contains("GET")) allowed.insert("HEAD");
    const std::string methods = fmt::format("{}", fmt::join(allowed, ", "));
    HttpResponse response =
        error_response(405, fmt::format("{} takes only {}", request.path, methods));
    response.headers.emplace_back("Allow", methods);
    return response;
  }

  Permit take_place() {
    Permit place([this] {
      --site_.open_requests;
      connection_.set_busy(false);
    });
    if (++site_.open_requests > site_.options.open_requests) {
      throw BusyError(fmt::format("the server has {} HTTP requests open, which is its limit",
                                  site_.options.open_requests));
    }
    connection_.set_busy(true);
    return place;
  }

  Site& site_;
  Connection& connection_;
  std::optional<Connection::Clock::time_point> start_;
  const Route* route_ = nullptr;
  std::string authorization_;
  std::string user_;
  Permit call_;
  Permit weight_;
  Permit place_;
  bool is_watched_ = false;
};

Address checked_address(std::string_view listen, const Gate& gate) {
  Address address = parse_listen_address(listen);
  check_exposure(address, gate.access());
  return address;
}

}  // namespace

struct HttpListener::State {
  State(std::string_view listen, Gate& gate, Routes routes, const HttpOptions& options)
      : site{gate, std::move(routes), options},
        acceptor(checked_address(listen, gate), options.waiting_connections, options.patience) {
    for (const Route& route : site.routes) {
      if (!route.role && route.method != "GET") {
        throw std::logic_error(fmt::format("{} {} must need a role", route.method, route.pattern));
      }
    }
    if (gate.tls() != nullptr) tls.emplace(*gate.tls());
    if (acceptor.is_loopback()) site.loopback_host = acceptor.address().host;
    address = acceptor.address().text();
    acceptor.start([this](Connection& connection) { serve(connection); });
  }

  void serve(Connection& connection) {
    const ExchangeLimits limits = {site.gate.limits().message_bytes, site.options.patience};
    bool open = agree_on_tls(connection);
    while (open) {
      Visit visit(site, connection);
      open = exchange(connection, limits, visit);
      connection.set_busy(false);
    }
    connection.finish();
  }

  bool agree_on_tls(Connection& connection) {
    connection.allow(0, site.options.patience);
    const bool wanted = connection.peer_speaks_tls();
    if (connection.failure() != Connection::Failure::kNone) return false;
    if (wanted == tls.has_value()) return !tls || connection.accept_tls(*tls->current());
    const std::string body =
        error_response(400, tls ? "this port needs https://" : "this port has no TLS").body;
    connection.write(
        fmt::format("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n"
                    "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
                    body.size(), body));
    return false;
  }

  Site site;
  std::optional<TlsContext> tls;
  std::string address;
  metrics::Sampler sampler{[this](metrics::Gauges& gauges) {
    if (TlsFiles* files = site.gate.tls()) gauges.certificate_expiry(files->current()->expires);
  }};
  // Last, so that its threads end first.
  Acceptor acceptor;
};

HttpListener::HttpListener(std::string_view listen, Gate& gate, Routes routes,
                           const HttpOptions& options)
    : state_(std::make_unique<State>(listen, gate, std::move(routes), options)) {}

HttpListener::~HttpListener() = default;

const std::string& HttpListener::address() const { return state_->address; }

const Routes& HttpListener::routes() const { return state_->site.routes; }

void HttpListener::shut_down() { state_->acceptor.shut_down(); }

}  // namespace tctune::server
