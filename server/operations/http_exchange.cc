#include "server/operations/http_exchange.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <httplib.h>

#include <charconv>

#include "server/operations/http_error.h"
#include "server/operations/metrics.h"

namespace tctune::server {
namespace {

// httplib keeps only what follows a parameter's last equals sign, so search=M=64 would lose its M.
std::multimap<std::string, std::string> query_of(const std::string& target) {
  using Halves = std::pair<std::string, std::string>;
  const Halves parts = absl::StrSplit(target, absl::MaxSplits('?', 1));
  std::multimap<std::string, std::string> query;
  for (const absl::string_view parameter : absl::StrSplit(parts.second, '&', absl::SkipEmpty())) {
    const Halves halves = absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    query.emplace(httplib::detail::decode_url(halves.first, true),
                  httplib::detail::decode_url(halves.second, true));
  }
  return query;
}

using Failure = Connection::Failure;
using Handled = httplib::Server::HandlerResponse;

constexpr int64_t kLongestHead = 32 << 10;
constexpr int64_t kSlowestBytesPerSecond = 32 << 10;
// In place of no limit, so that sums cannot overflow.
constexpr int64_t kLargestBody = int64_t{1} << 40;
constexpr size_t kSmallestCompressed = 1024;

class ConnectionStream : public httplib::Stream {
 public:
  explicit ConnectionStream(Connection& connection) : connection_(connection) {}

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  ssize_t read(char* destination, size_t size) override {
    const std::string_view bytes = in_head_ ? read_head(size) : connection_.read(size);
    return bytes.empty() ? -1 : static_cast<ssize_t>(bytes.copy(destination, size));
  }
  ssize_t write(const char* source, size_t size) override {
    return connection_.write({source, size}) ? static_cast<ssize_t>(size) : -1;
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return connection_.descriptor(); }

  void end_head() { in_head_ = false; }

 private:
  // Leaves out Range, on which httplib runs a regular expression that can overflow the stack.
  std::string_view read_head(size_t most) {
    while (unread_.empty()) {
      line_.clear();
      while (!line_.ends_with('\n')) {
        const std::string_view byte = connection_.read(1);
        if (byte.empty()) return {};
        line_ += byte;
      }
      if (!absl::StartsWithIgnoreCase(line_, "range:")) unread_ = line_;
    }
    const std::string_view bytes = unread_.substr(0, most);
    unread_.remove_prefix(bytes.size());
    return bytes;
  }

  Connection& connection_;
  bool in_head_ = true;
  std::string line_;
  std::string_view unread_;
};

class Exchange : httplib::Server {
 public:
  Exchange(Connection& connection, const ExchangeLimits& limits, Responder& responder)
      : connection_(connection),
        most_bytes_(limits.body_bytes > 0 ? std::min(limits.body_bytes, kLargestBody)
                                          : kLargestBody),
        patience_(limits.patience),
        responder_(responder) {
    // Without a socket, httplib takes itself to be stopping and sends no stream.
    svr_sock_ = connection.descriptor();
    set_pre_routing_handler([this](const auto&, httplib::Response& out) { return begin(out); });
    set_post_routing_handler([this](const auto&, httplib::Response& out) { complete(out); });
  }

  bool run() {
    ConnectionStream stream(connection_);
    connection_.allow(kLongestHead, patience_);
    bool closed = false;
    const bool written = process_request(stream, false, closed, [&](httplib::Request& in) {
      stream.end_head();
      take(in);
    });
    if (status_ != 0) responder_.finished(status_, error_);
    return written && !closed && reusable_ && connection_.failure() == Failure::kNone;
  }

 private:
  // Leaves httplib nothing to act on but the body's framing: no forms and no inflation.
  void take(httplib::Request& in) {
    parsed_ = &in;
    request_.method = in.method;
    request_.path = std::exchange(in.path, "/");
    request_.query = query_of(in.target);
    request_.stop = connection_.stop_token();
    for (const auto& [name, value] : std::exchange(in.headers, {})) {
      if (name.ends_with("_ADDR") || name.ends_with("_PORT")) continue;  // httplib's own
      const auto [header, is_new] = request_.headers.emplace(absl::AsciiStrToLower(name), value);
      if (!is_new) header->second.append(", ").append(value);
    }
  }

  std::string header(const std::string& name) const {
    const auto found = request_.headers.find(name);
    return found == request_.headers.end() ? "" : absl::AsciiStrToLower(found->second);
  }

  Handled begin(httplib::Response& out) {
    try {
      const int64_t length = declared_length();
      reusable_ = length == 0;
      if (std::optional<HttpResponse> response = responder_.admit(request_)) {
        answer(std::move(*response), out);
      } else if (length == 0) {
        answer(responder_.respond(request_), out);
      } else {
        expect_body(length);
        return Handled::Unhandled;
      }
    } catch (const std::exception& error) {
      fail(error, out);
    }
    return Handled::Handled;
  }

  // Below 0 for a body in chunks.
  int64_t declared_length() const {
    const std::string digits = header("content-length");
    if (const std::string encoding = header("transfer-encoding"); !encoding.empty()) {
      if (encoding == "chunked" && digits.empty()) return -1;
      throw HttpError(400, "a body has either a Content-Length or Transfer-Encoding: chunked");
    }
    int64_t length = 0;
    const char* end = digits.data() + digits.size();
    const auto [last, error] = std::from_chars(digits.data(), end, length);
    if (!digits.empty() && (error != std::errc() || last != end || length < 0)) {
      throw HttpError(400, "the Content-Length is not a number of bytes");
    }
    return length;
  }

  void expect_body(int64_t length) {
    const HandlerWithContentReader reader = [this](const auto&, httplib::Response& out,
                                                   const httplib::ContentReader& content) {
      try {
        read_body(content);
        answer(responder_.respond(request_), out);
      } catch (const std::exception& error) {
        fail(error, out);
      }
    };
    if (request_.method != "POST" && request_.method != "PUT" && request_.method != "PATCH") {
      throw HttpError(400, fmt::format("a {} request takes no body", request_.method));
    }
    if (const std::string encoding = header("content-encoding");
        !encoding.empty() && encoding != "identity") {
      throw HttpError(415, "a request's body must not be compressed");
    }
    if (length > most_bytes_) refuse_as_too_large();
    Post("/", reader).Put("/", reader).Patch("/", reader);
    if (length < 0) {
      parsed_->set_header("Transfer-Encoding", "chunked");
    } else {
      parsed_->set_header("Content-Length", std::to_string(length));
    }
    if (header("expect") == "100-continue") connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
  }

  void read_body(const httplib::ContentReader& content) {
    const auto start = Connection::Clock::now();
    // Room for the next chunk's framing, and time in proportion to what has come.
    const auto extend = [&] {
      const std::chrono::milliseconds earned(1000 * std::ssize(request_.body) /
                                             kSlowestBytesPerSecond);
      const auto left = start + patience_ + earned - Connection::Clock::now();
      connection_.allow(kLongestHead, std::min<Connection::Clock::duration>(left, patience_));
    };
    extend();
    bool fits = true;
    reusable_ = content([&](const char* bytes, size_t size) {
      fits = static_cast<int64_t>(request_.body.size() + size) <= most_bytes_;
      if (fits) request_.body.append(bytes, size);
      extend();
      return fits;
    });
    if (!fits) refuse_as_too_large();
    if (connection_.failure() == Failure::kTooSlow)
      throw HttpError(408, "the body came too slowly");
    if (!reusable_ || connection_.failure() != Failure::kNone) {
      throw HttpError(400, "the body is cut short or malformed");
    }
  }

  [[noreturn]] void refuse_as_too_large() const {
    metrics::count_refusal("message_bytes");
    throw HttpError(
        413,
        fmt::format("the body is over the limit of {} bytes (limits.message_bytes)", most_bytes_));
  }

  void fail(const std::exception& error, httplib::Response& out) {
    error_ = error.what();
    answer(error_response(error), out);
  }

  void answer(HttpResponse response, httplib::Response& out) {
    status_ = out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    if (response.stream) {
      out.set_chunked_content_provider(
          response.content_type,
          [this, stream = std::move(response.stream)](size_t, httplib::DataSink& sink) {
            return send(stream, sink);
          });
      return;
    }
    // httplib would prefer Brotli, at its slowest setting.
    if (response.body.size() >= kSmallestCompressed && accepts_gzip()) {
      parsed_->set_header("Accept-Encoding", "gzip");
      out.set_header("Vary", "Accept-Encoding");
    }
    out.set_header("Content-Type", response.content_type);
    out.body = std::move(response.body);
  }

  bool accepts_gzip() const {
    const std::string accepted = header("accept-encoding") + ",";
    return accepted.find("gzip,") != std::string::npos;
  }

  bool send(const std::function<void(const HttpWriter&)>& stream, httplib::DataSink& sink) {
    try {
      stream([&](std::string_view part) {
        return part.empty() || sink.write(part.data(), part.size());
      });
      sink.done();
      return true;
    } catch (const std::exception& error) {
      error_ = error.what();
      status_ = error_response(error).status;
      reusable_ = false;
      return false;
    }
  }

  // The last step for every answer, including those that httplib gives to what it cannot parse.
  void complete(httplib::Response& out) {
    if (status_ == 0) {
      reusable_ = false;
      const HttpError error = why_unparsed(out.status);
      out.headers.clear();
      fail(error, out);
      out.set_header("Content-Length", std::to_string(out.body.size()));
    }
    if (header("connection") == "close") reusable_ = false;
    out.headers.erase("Keep-Alive");
    if (!reusable_) out.set_header("Connection", "close");
    if (!out.has_header("Cache-Control")) out.set_header("Cache-Control", "no-store");
    if (!out.has_header("Content-Security-Policy")) {
      out.set_header("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'");
    }
    out.set_header("X-Content-Type-Options", "nosniff");
  }

  HttpError why_unparsed(int status) const {
    if (status == 414) return {414, "the URL is too long"};
    if (connection_.failure() == Failure::kTooLong) return {431, "the headers are too long"};
    if (connection_.failure() == Failure::kTooSlow) return {408, "the request came too slowly"};
    return {400, "this is not a well-formed HTTP/1.1 request"};
  }

  Connection& connection_;
  int64_t most_bytes_;
  std::chrono::milliseconds patience_;
  Responder& responder_;
  httplib::Request* parsed_ = nullptr;
  HttpRequest request_;
  int status_ = 0;
  std::string error_;
  // Whether the whole request has been read, so that the next byte starts another.
  bool reusable_ = false;
};

}  // namespace

bool exchange(Connection& connection, const ExchangeLimits& limits, Responder& responder) {
  return Exchange(connection, limits, responder).run();
}

}  // namespace tctune::server
