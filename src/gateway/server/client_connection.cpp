#include "gateway/server/client_connection.hpp"

#include "gateway/server/request_handler.hpp"
#include "http/message.hpp"

namespace davit::gateway {
namespace {

class ClientConnection {
 public:
  ClientConnection(Worker& worker, Descriptor socket)
      : worker_(worker),
        state_(worker.state),
        client_(worker.loop, std::move(socket), state_.certificates->for_connection()),
        reader_(client_, state_.settings, state_.body_budget),
        request_{.connection = &client_},
        entry_(worker.reading.insert(worker.reading.end(), {&client_})) {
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
    for (Duration timeout = state_.settings.client_timeout;; timeout = state_.settings.keep_alive_timeout) {
      const bool began = co_await reader_.await_request(timeout);
      if (!began) co_return;
      co_await serve_request();
      if (!reader_.is_between_requests()) co_return co_await reader_.discard_input();
      if (!request_.keep_alive || worker_.closing) co_return;
    }
  }

 private:
  http::Task<> serve_request() {
    request_.start(Clock::now());
    entry_->has_begun = true;
    RequestHandler handler(worker_, client_, reader_, request_);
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
  http::Channel client_;
  RequestReader reader_;
  Request request_;
  Worker::Clients::iterator entry_;
};

// Closing with input unread would reset the connection.
void discard_unread_input(const Descriptor& socket) {
  ::recv(socket.get(), nullptr, INT_MAX, MSG_TRUNC | MSG_DONTWAIT);
}

// Even to read its request would hold a descriptor that the rest of the process may need.
void reject_connection(const Descriptor& socket, GatewayState& state) {
  const LocalReply reply = out_of_descriptors();
  state.telemetry.metrics.on_finished({}, {.status = reply.status, .error = reply.code});
  if (state.certificates->is_required()) return;
  const std::string body = protocol_of(Dialect::openai).format_error(reply, "").body;
  const std::string answer = http::format_head(reply.status, {{"Content-Type", std::string(http::json_type)},
                                                              {"Content-Length", std::to_string(body.size())},
                                                              {"Retry-After", "1"},
                                                              {"Connection", "close"}}) +
                             body;
  ::send(socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  discard_unread_input(socket);
}

http::Detached run_connection(Worker& worker, Descriptor socket) {
  ClientConnection connection(worker, std::move(socket));
  co_await connection.run();
}

}  // namespace

void serve_connection(Worker& worker, Descriptor socket) {
  socket = worker.move_below_fd_limit(std::move(socket));
  if (socket.get() > worker.state.settings.max_descriptor) return reject_connection(socket, worker.state);
  run_connection(worker, std::move(socket));
}

}  // namespace davit::gateway
