#include "http/server.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>

#include "base/catching.hpp"
#include "base/encoding.hpp"
#include "base/log.hpp"
#include "base/quantity.hpp"
#include "http/parser.hpp"

namespace davit::http {
namespace {

constexpr Duration request_timeout = 2min;  // Covers the idle time before the request too.
constexpr Duration write_timeout = 30s;
constexpr Duration linger_time = 2s;

ServerRequest copy_head(const Head& head) {
  const auto [path, query] = cut(head.target, '?');
  ServerRequest request{.method = std::string(head.method), .path = std::string(path)};
  for (const std::string_view pair : split(query, '&')) {
    std::string spaced(pair);
    std::ranges::replace(spaced, '+', ' ');
    const auto [name, value] = cut(spaced, '=');
    request.query.emplace(percent_decode(name), percent_decode(value));
  }
  for (const Field& field : head.fields) request.headers.emplace_back(field.name, field.value);
  return request;
}

// Reads the requests of one connection in turn. Code::unavailable means that the caller is gone.
class RequestReader {
 public:
  RequestReader(BlockingStream& stream, size_t max_body_bytes) : stream_(stream), max_body_bytes_(max_body_bytes) {}

  Result<ServerRequest> next() {
    deadline_ = Clock::now() + request_timeout;
    size_t head_size = 0;
    while ((head_size = TRY(parser_.parse_head(input_))) == 0) TRY(read_more());
    ServerRequest request = copy_head(parser_.head());
    input_.erase(0, head_size);

    TRY(check_size(parser_.head().content_length.value_or(0)));
    if (!request.header("expect").empty()) stream_.write(continue_line, deadline_);
    while (!parser_.done()) {
      const Parser::Piece piece = TRY(parser_.parse_body(input_));
      request.body += piece.data;
      input_.erase(0, piece.used);
      TRY(check_size(request.body.size()));
      if (piece.used == 0) TRY(read_more());
    }
    return request;
  }

  [[nodiscard]] bool keep_alive() const { return parser_.head().keep_alive && parser_.head().is_http_1_1; }

  // Closing with input unread resets the connection, and the caller may never see why it was refused.
  void discard_input() {
    deadline_ = Clock::now() + linger_time;
    while (Clock::now() < deadline_ && read_more()) input_.clear();
  }

 private:
  Result<> read_more() {
    if (stream_.read(input_, deadline_)) return {};
    return fail(Code::unavailable, "the connection ended");
  }

  [[nodiscard]] Result<> check_size(std::uint64_t size) const {
    if (size <= max_body_bytes_) return {};
    return fail(Code::too_large, "the request body is over the limit of {}", format_bytes(max_body_bytes_));
  }

  BlockingStream& stream_;
  size_t max_body_bytes_;
  Parser parser_{Parser::Kind::request};
  std::string input_;
  TimePoint deadline_;
};

bool has_stopped_reading(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return !wait_for(socket, POLLOUT, 0s) && ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         std::chrono::milliseconds(info.tcpi_last_data_sent) > 1s;
}

}  // namespace

std::string_view ServerRequest::parameter(std::string_view name) const {
  const auto found = query.find(name);
  return found == query.end() ? std::string_view() : found->second;
}

void Responder::send(int status, std::string_view content_type, std::string_view body, Headers more) {
  more.insert(more.end(),
              {{"Content-Type", std::string(content_type)}, {"Content-Length", std::to_string(body.size())}});
  transmit(format_head(status, more).append(body));
}

void Responder::begin(std::string_view content_type, Headers more) {
  streaming_ = true;
  more.insert(more.end(), {{"Content-Type", std::string(content_type)}, {"Transfer-Encoding", "chunked"}});
  transmit(format_head(200, more));
}

bool Responder::write(std::string_view data) { return is_reusable_ && (data.empty() || transmit(format_chunk(data))); }

bool Responder::finish() { return is_reusable_ && (!streaming_ || transmit(last_chunk)); }

bool Responder::transmit(std::string_view bytes) {
  return is_reusable_ = stream_.write(bytes, Clock::now() + write_timeout);
}

Server::Server(Listener listener, Handler handler, ServerOptions options)
    : listener_(std::move(listener)),
      handler_(std::move(handler)),
      options_(std::move(options)),
      acceptor_([this](const std::stop_token& stop) { accept_connections(stop); }) {}

Server::~Server() {
  acceptor_.request_stop();
  ::shutdown(listener_.socket.get(), SHUT_RDWR);
  acceptor_.join();
  for (const Worker& worker : workers_) ::shutdown(worker.socket.get(), SHUT_RDWR);
}

void Server::accept_connections(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const bool is_called = wait_for(listener_.socket.get(), POLLIN, 10s);
    workers_.remove_if([](const Worker& worker) { return worker.finished.load(); });
    if (is_called && workers_.size() >= options_.max_connections) make_room();
    // With every connection busy, or out of descriptors, callers wait in the kernel's backlog.
    Descriptor socket = workers_.size() < options_.max_connections ? accept_from(listener_.socket.get()) : Descriptor();
    if (!socket) {
      sleep_for(10ms, stop);
      continue;
    }
    Worker& worker = workers_.emplace_back(std::move(socket));
    const auto work = [this, &worker] {
      if (const Result<> served = catching([&] { serve(worker); }); !served) {
        log::warning("cannot serve a request to {}: {}", listener_.address.text(), served.error().text());
      }
      ::shutdown(worker.socket.get(), SHUT_RDWR);
      worker.finished = true;
    };
    if (const Result<> started = catching([&] { worker.thread = std::jthread(work); }); !started) {
      log::warning("cannot start a thread for a caller of {}: {}", listener_.address.text(), started.error().text());
      workers_.pop_back();
      sleep_for(100ms, stop);
    }
  }
}

// A connection that sends nothing, or reads nothing, must not shut out a health check.
void Server::make_room() {
  auto idlest = std::ranges::min_element(workers_, {}, [](const Worker& worker) { return worker.idle_since.load(); });
  if (idlest->idle_since.load() == TimePoint::max()) {
    idlest =
        std::ranges::find_if(workers_, [](const Worker& worker) { return has_stopped_reading(worker.socket.get()); });
  }
  if (idlest == workers_.end()) return;
  ::shutdown(idlest->socket.get(), SHUT_RDWR);
  workers_.erase(idlest);
}

void Server::serve(Worker& worker) const {
  BlockingStream stream(worker.socket.get(), options_.tls);
  RequestReader reader(stream, options_.max_body_bytes);
  const std::string peer = peer_of(worker.socket.get()).host;
  while (true) {
    Result<ServerRequest> request = reader.next();
    if (request) worker.idle_since = TimePoint::max();
    Responder responder(stream);
    if (!request) {
      if (request.error().code == Code::unavailable) return;
      responder.send(request.error().code == Code::too_large ? 413 : 400, "text/plain", request.error().text() + '\n');
      reader.discard_input();
      return;
    }
    request->peer = peer;
    handler_(*request, responder);
    if (!responder.finish() || !reader.keep_alive() || request->method == "HEAD") return;
    worker.idle_since = Clock::now();
  }
}

}  // namespace davit::http
