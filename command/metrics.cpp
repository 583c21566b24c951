// `cudaring metrics`: prints the statistics once, or serves them over HTTP.
#include <httplib.h>

#include <csignal>

#include "base/fail.hpp"
#include "prometheus.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

int serve_over_http(const MetricsOptions& options) {
  httplib::Server server;
  server.set_payload_max_length(0);
  // The default also has SO_REUSEPORT, with which a second server would get half of the scrapes.
  server.set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server.Get("/metrics", [&](const httplib::Request&, httplib::Response& response) {
    try {
      response.set_content(to_prometheus(survey(options)),
                           "text/plain; version=0.0.4; charset=utf-8");
    } catch (const std::exception& error) {
      response.status = 500;
      response.set_content(printable(error.what()) + "\n", "text/plain; charset=utf-8");
    }
  });

  int port = options.port;
  if (port == 0) {
    port = server.bind_to_any_port(options.host);
  } else if (!server.bind_to_port(options.host, port)) {
    port = -1;
  }
  if (port < 0) {
    fail(ErrorCode::address,
         "Cannot listen on port {} of {}. It is taken or forbidden, or that is not this host",
         options.port, options.host);
  }
  // PID 1 in a container ignores signals that have no handler.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { std::_Exit(0); });
  say(fmt::format("Serving /metrics on port {} of {}", port, options.host));
  return server.listen_after_bind() ? 0 : 1;
}

}  // namespace

int metrics(const MetricsOptions& options) {
  if (!options.host.empty()) return serve_over_http(options);
  return print(to_prometheus(survey(options))) ? 0 : 1;
}

}  // namespace cudaring::command
