// What the commands that serve HTTP share.
#pragma once

#include <httplib.h>

#include <csignal>
#include <memory>

#include "base/fail.hpp"
#include "commands.hpp"

namespace cudaring::command {

/// Binds a read-only server, and returns its port. SIGINT and SIGTERM then end the process at once.
inline int bind_server(httplib::Server& server, const ListenAddress& address) {
  server.set_payload_max_length(0);
  const auto listener = std::make_shared<socket_t>();
  // The default also has SO_REUSEPORT, with which a second server would get half of the requests.
  server.set_socket_options([listener](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    // Connections inherit this. Without it, megabytes would queue up for a slow client.
    const int most_unsent_bytes = 128 << 10;
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent_bytes, sizeof(int));
    *listener = socket;
  });

  int port = address.port;
  if (port == 0) {
    port = server.bind_to_any_port(address.host);
  } else if (!server.bind_to_port(address.host, port)) {
    port = -1;
  }
  if (port < 0) {
    fail(ErrorCode::address,
         "Cannot listen on port {} of {}. It is taken or forbidden, or that is not this host",
         address.port, address.host);
  }
  listen(*listener, SOMAXCONN);  // cpp-httplib's backlog is 5, and a browser opens 6 connections.
  // PID 1 in a container ignores signals that have no handler.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { std::_Exit(0); });
  return port;
}

}  // namespace cudaring::command
