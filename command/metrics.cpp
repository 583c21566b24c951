// `cudaring metrics`: prints the statistics once, or serves them over HTTP.
#include "http.hpp"
#include "prometheus.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

int serve_over_http(const MetricsOptions& options) {
  httplib::Server server;
  server.Get("/metrics", [&](const httplib::Request&, httplib::Response& response) {
    try {
      response.set_content(to_prometheus(survey(options)),
                           "text/plain; version=0.0.4; charset=utf-8");
    } catch (const std::exception& error) {
      response.status = 500;
      response.set_content(printable(error.what()) + "\n", "text/plain; charset=utf-8");
    }
  });

  const int port = bind_server(server, options.listen);
  say(fmt::format("Serving /metrics on port {} of {}", port, options.listen.host));
  return server.listen_after_bind() ? 0 : 1;
}

}  // namespace

int metrics(const MetricsOptions& options) {
  if (!options.listen.host.empty()) return serve_over_http(options);
  return print(to_prometheus(survey(options))) ? 0 : 1;
}

}  // namespace cudaring::command
