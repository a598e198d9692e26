#include "gateway/server/client_connection.hpp"

#include "gateway/server/request_handler.hpp"
#include "http/message.hpp"

namespace davit::gateway {
namespace {

http::Detached run_stream(Worker& worker, std::shared_ptr<http::Http2Stream> stream, const http::Channel& outer,
                          GatewayPortPtr port);

// Or one stream of such a connection.
class ClientConnection {
 public:
  ClientConnection(Worker& worker, http::Channel& client, GatewayPortPtr port, bool is_stream)
      : worker_(worker),
        state_(worker.state),
        client_(client),
        port_(std::move(port)),
        reader_(client_, state_.settings, state_.body_budget),
        request_{.connection = &client_},
        entry_(worker.reading.insert(worker.reading.end(), {&client_, is_stream})) {
    ++state_.connections;
    worker_.close_excess_connections(&client_);
  }
  ClientConnection(const ClientConnection&) = delete;
  ClientConnection& operator=(const ClientConnection&) = delete;

  ~ClientConnection() {
    worker_.reading.erase(entry_);
    --state_.connections;
  }

  http::Task<> run() {
    bool began = co_await reader_.await_request(state_.settings.client_timeout);
    if (began && !entry_->is_stream && http::begins_http2(reader_.input().view())) co_return co_await serve_streams();
    while (began) {
      co_await serve_request();
      if (!reader_.is_between_requests()) co_return co_await reader_.discard_input();
      if (!request_.keep_alive || worker_.closing) co_return;
      began = co_await reader_.await_request(state_.settings.keep_alive_timeout);
    }
  }

 private:
  http::Task<> serve_streams() {
    const Settings& settings = state_.settings;
    const auto serve = [this](std::shared_ptr<http::Http2Stream> stream) {
      if (state_.is_draining) entry_->session->announce_shutdown();
      run_stream(worker_, std::move(stream), client_, port_);
    };
    http::Http2Session session(
        client_, {settings.max_header_bytes, settings.keep_alive_timeout, settings.client_timeout}, serve);
    entry_->session = &session;
    co_await session.run(reader_.input());
    entry_->session = nullptr;
  }

  http::Task<> serve_request() {
    request_.start(Clock::now());
    entry_->has_begun = true;
    RequestHandler handler(worker_, client_, reader_, request_, port_);
    const HttpResult<> read = co_await handler.read();

    worker_.busy.splice(worker_.busy.end(), worker_.reading, entry_);
    ++state_.busy_connections;
    co_await handler.respond(read);
    --state_.busy_connections;
    worker_.reading.splice(worker_.reading.end(), worker_.busy, entry_);
    entry_->has_begun = false;
  }

  Worker& worker_;
  GatewayState& state_;
  http::Channel& client_;
  const GatewayPortPtr port_;
  RequestReader reader_;
  Request request_;
  Worker::Clients::iterator entry_;
};

// Closing with input unread would reset the connection.
void discard_unread_input(const Descriptor& socket) {
  ::recv(socket.get(), nullptr, INT_MAX, MSG_TRUNC | MSG_DONTWAIT);
}

// Even to read its request would hold a descriptor that the rest of the process may need.
void reject_connection(const Descriptor& socket, bool needs_tls, GatewayState& state) {
  const LocalReply reply = out_of_descriptors();
  state.telemetry.metrics.on_finished({}, {.status = reply.status, .error = reply.code});
  if (needs_tls) return;
  const std::string body = protocol_of(Dialect::openai).format_error(reply, "").body;
  const std::string answer = http::format_head(reply.status, {{"Content-Type", std::string(http::json_type)},
                                                              {"Content-Length", std::to_string(body.size())},
                                                              {"Retry-After", "1"},
                                                              {"Connection", "close"}}) +
                             body;
  ::send(socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  discard_unread_input(socket);
}

http::Detached run_stream(Worker& worker, std::shared_ptr<http::Http2Stream> stream, const http::Channel& outer,
                          GatewayPortPtr port) {
  http::Channel client(worker.loop, std::move(stream), outer);
  ClientConnection connection(worker, client, std::move(port), true);
  co_await connection.run();
}

http::Detached run_connection(Worker& worker, Descriptor socket, http::DownstreamTls tls, GatewayPortPtr port) {
  http::Channel client(worker.loop, std::move(socket), std::move(tls));
  ClientConnection connection(worker, client, std::move(port), false);
  co_await connection.run();
}

http::DownstreamTls tls_for(const GatewayPortPtr& port, const GatewayState& state) {
  if (!port) return state.certificates->for_connection();
  if (!port->certificates) return {};
  return {port->certificates->for_connection().context, true};
}

}  // namespace

void serve_connection(Worker& worker, Descriptor socket, GatewayPortPtr port) {
  http::DownstreamTls tls = tls_for(port, worker.state);
  // None of the port's listeners has a certificate.
  if (tls.is_required && !tls.context) return;
  socket = worker.move_below_fd_limit(std::move(socket));
  if (socket.get() > worker.state.settings.max_descriptor) {
    return reject_connection(socket, tls.is_required, worker.state);
  }
  run_connection(worker, std::move(socket), std::move(tls), std::move(port));
}

}  // namespace davit::gateway
