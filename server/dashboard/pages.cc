#include "server/dashboard/pages.h"

#include <fmt/core.h>

#include <algorithm>

#include "proto/error.h"
#include "server/dashboard/embedded.h"

namespace tctune::server {
namespace {

constexpr std::string_view kPage = "index.html";
constexpr const char* kViews[] = {
    "/",        "/library", "/problems/{rest...}", "/compare",  "/jobs",     "/jobs/{rest...}",
    "/workers", "/new",     "/library/",           "/compare/", "/workers/", "/new/"};

// No inline script or style, no other origin and no frame around it: markup that slipped into the
// page could run nothing and send nothing away.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const char* content_type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "text/plain; charset=utf-8";
}

// A browser keeps the file, but asks each time whether it still holds, so an upgrade shows at once.
HttpResponse serve_asset(const HttpRequest& request, std::string_view name) {
  const std::span<const EmbeddedFile> assets = embedded_assets();
  const auto asset = std::ranges::find(assets, name, &EmbeddedFile::name);
  if (asset == assets.end()) throw NotFoundError("there is nothing at " + request.path);
  const std::string tag = fmt::format("\"{}\"", asset->sha256.substr(0, 32));
  // Weak, because it stands for the compressed form too.
  HttpResponse response = {.content_type = content_type_of(name),
                           .headers = {{"ETag", "W/" + tag},
                                       {"Cache-Control", "no-cache"},
                                       {"Content-Security-Policy", kPolicy},
                                       {"Referrer-Policy", "same-origin"}}};
  const auto known = request.headers.find("if-none-match");
  if (known != request.headers.end() && known->second.find(tag) != std::string::npos) {
    response.status = 304;
  } else {
    response.body = asset->contents;
  }
  return response;
}

}  // namespace

Routes page_routes() {
  Routes routes;
  routes.reserve(std::size(kViews) + 1);
  for (const char* view : kViews) {
    routes.emplace_back("GET", view, kAnyone,
                        [](const HttpRequest& request) { return serve_asset(request, kPage); });
  }
  routes.emplace_back("GET", "/assets/{name}", kAnyone, [](const HttpRequest& request) {
    return serve_asset(request, request.parameters.at("name"));
  });
  return routes;
}

}  // namespace tctune::server
