// An HTTP/1.1 server whose handlers may block, with a thread for each connection. It serves the control plane's
// routes. Inference traffic goes through the event loops instead.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <thread>

#include "http/address.hpp"
#include "http/blocking_stream.hpp"
#include "http/message.hpp"

namespace davit::http {

struct ServerRequest {
  std::string method;
  // Still percent-encoded.
  std::string path;
  std::map<std::string, std::string, std::less<>> query;
  Headers headers;
  std::string body;
  // The caller's IP address.
  std::string peer;

  [[nodiscard]] std::string_view header(std::string_view name) const { return header_value(headers, name); }
  // Empty if it is absent.
  [[nodiscard]] std::string_view parameter(std::string_view name) const;
};

// Answers one request, either whole with `send`, or as a stream with `begin` and `write`.
class Responder {
 public:
  explicit Responder(BlockingStream& stream) : stream_(stream) {}

  void send(int status, std::string_view content_type, std::string_view body, Headers more = {});
  void begin(std::string_view content_type, Headers more = {});
  // False once the caller has left.
  bool write(std::string_view data);
  // Waits up to `timeout` for the caller to leave. Stopping the server counts as leaving.
  [[nodiscard]] bool caller_leaves_within(Duration timeout) const { return stream_.closes_within(timeout); }

  // Ends a stream. True when the connection can carry another request.
  bool finish();

 private:
  bool transmit(std::string_view bytes);

  BlockingStream& stream_;
  bool streaming_ = false;
  bool is_reusable_ = false;
};

using Handler = std::function<void(const ServerRequest&, Responder&)>;

struct ServerOptions {
  // Null for plain HTTP.
  TlsContext tls;
  size_t max_body_bytes = size_t{3} << 20;
  size_t max_connections = 512;
};

// Serves from construction on. The destructor closes every connection and waits for the handlers.
class Server {
 public:
  Server(Listener listener, Handler handler, ServerOptions options = {});
  ~Server();

 private:
  struct Worker {
    Descriptor socket;
    // Since when it has waited for a request; never, while it handles one.
    std::atomic<TimePoint> idle_since = Clock::now();
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  void accept_connections(const std::stop_token& stop);
  void make_room();
  void serve(Worker& worker) const;

  Listener listener_;
  Handler handler_;
  ServerOptions options_;
  std::list<Worker> workers_;
  std::jthread acceptor_;
};

}  // namespace davit::http
