// `cudaring view`: the HTTP server, which has the page's files and one stream for each viewer.
#include <filesystem>
#include <semaphore>

#include "http.hpp"
#include "page_files.h"
#include "text.hpp"
#include "view/access.hpp"
#include "view/viewer.hpp"

namespace cudaring::command {
namespace {

constexpr int most_viewers = 32;
/// Each viewer takes a thread. These serve the files, and refuse further viewers.
constexpr int spare_threads = 16;

const httplib::Headers page_headers{
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"Cache-Control", "no-store"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},  // The URL has the token.
    {"X-Content-Type-Options", "nosniff"},
    {"X-Accel-Buffering", "no"},  // Or nginx would hold the stream back.
};

void refuse(httplib::Response& response, int status, const std::string& reason) {
  response.status = status;
  response.set_content(printable(reason) + "\n", "text/plain; charset=utf-8");
}

ViewerRequest request_in(const httplib::Request& request) {
  ViewerRequest wanted{.only = request.get_param_value("only")};
  for (size_t i = 0; i < request.get_param_value_count("lacks"); ++i)
    wanted.lacks.insert(request.get_param_value("lacks", i));
  return wanted;
}

class PageServer {
 public:
  PageServer(const ViewOptions& options, const PageAccess& access)
      : options_(options), access_(access) {}

  void answer(const httplib::Request& request, httplib::Response& response) try {
    const std::optional<std::string_view> path = access_.after_token(request.path);
    if (!path)
      return refuse(response, 403, "This needs the whole URL that `cudaring view` has printed");
    if (!access_.allows_host(request.get_header_value("Host"))) {
      return refuse(response, 403,
                    "`cudaring view` is not known by this host name. Add it with --allow-host");
    }
    if (request.method != "GET") {
      response.set_header("Allow", "GET");
      return refuse(response, 405, "This page is read-only");
    }
    if (path->empty()) return response.set_redirect(access_.token() + "/");
    if (path == "/stream") return stream(request_in(request), response);
    send_file(path == "/" ? "index.html" : path->substr(1), response);
  } catch (const std::exception& error) {
    refuse(response, 500, error.what());
  }

 private:
  static void send_file(std::string_view name, httplib::Response& response) {
    const auto* const file = std::ranges::find(page_files, name, &PageFile::name);
    if (file == std::end(page_files)) return refuse(response, 404, "The page has no such file");
    response.set_content(file->text.data(), file->text.size(), file->media_type);
  }

  void stream(ViewerRequest request, httplib::Response& response) {
    if (!vacancies_.try_acquire()) {
      return refuse(response, 503,
                    fmt::format("This page is at its limit of {} viewers", most_viewers));
    }
    const std::shared_ptr<void> seat(nullptr, [this](void*) { vacancies_.release(); });
    const auto viewer = std::make_shared<Viewer>(options_, shared_, std::move(request));
    response.set_chunked_content_provider(
        "application/octet-stream", [seat, viewer](size_t, httplib::DataSink& sink) {
          try {
            const std::string_view messages = viewer->next_messages();
            return messages.empty() || sink.write(messages.data(), messages.size());
          } catch (const std::exception& error) {
            say(std::string("Dropped a viewer: ") + error.what());
            return false;
          }
        });
  }

  const ViewOptions& options_;
  const PageAccess& access_;
  SharedByViewers shared_;
  std::counting_semaphore<most_viewers> vacancies_{most_viewers};
};

void check_place(const std::string& place) {
  namespace fs = std::filesystem;
  const fs::file_status status = fs::status(place);
  if (place.empty() || place.find("://") != std::string::npos ||
      (fs::exists(status) && !fs::is_directory(status) && !fs::is_socket(status))) {
    fail(ErrorCode::address,
         "\"{}\" is not a folder of rings. Start `cudaring serve --dir FOLDER`, and view that",
         without_uri(place));
  }
  if (!fs::exists(status)) say(fmt::format("There is no {} yet. Waiting for it", place));
}

}  // namespace

int view(const ViewOptions& options) {
  std::ranges::for_each(options.places, check_place);
  const PageAccess access(options);
  PageServer page(options, access);

  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool(most_viewers + spare_threads); };
  server.set_keep_alive_max_count(1);  // An idle connection would keep its thread.
  server.set_keep_alive_timeout(2);
  server.set_write_timeout(10s);  // A frozen browser then loses its seat, and later reconnects.
  server.set_tcp_nodelay(true);
  server.set_default_headers(page_headers);
  server.set_pre_routing_handler([&](const httplib::Request& request, httplib::Response& response) {
    page.answer(request, response);
    return httplib::Server::HandlerResponse::Handled;
  });

  const int port = bind_server(server, options.listen);
  if (!access.is_loopback()) {
    say("This is plain HTTP, so others on the network can read the token and the pictures. Over "
        "it, browsers on other hosts need JPEG, for which the cameras are decoded here. An SSH "
        "tunnel or an HTTPS proxy avoids both");
  }
  print(access.url(port) + "\n");
  return server.listen_after_bind() ? 0 : 1;
}

}  // namespace cudaring::command
