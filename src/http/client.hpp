// A blocking HTTP client for the control plane: every call has a deadline, and connections are reused.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "http/message.hpp"

namespace davit::http {

struct Response {
  int status = 0;
  Headers headers;
  std::string body;
  // Where a redirect points, as a full URL. The client follows none by itself.
  std::string redirect;

  [[nodiscard]] bool ok() const { return status / 100 == 2; }
  [[nodiscard]] std::string_view header(std::string_view name) const { return header_value(headers, name); }
};

// Takes the body of a 2xx response piece by piece. An error ends the call and becomes its result.
using BodySink = std::function<Result<>(const Response& head, std::string_view piece)>;

struct Request {
  std::string method = "GET";
  std::string url;
  Headers headers;
  std::string body;
  // For the whole call. With a sink, it is for each silence instead.
  Duration timeout = 30s;
  std::stop_token stop;
  BodySink sink;
};

struct ClientOptions {
  // PEM. Without an authority, the system's are trusted, or those that SSL_CERT_FILE and its kind name.
  std::string authority;
  std::string certificate;
  std::string key;
  bool verify_peer = true;
  // Whether its certificate must also have the name or address that was called.
  bool verify_name = true;
  // Whether https_proxy, no_proxy and their kind apply.
  bool use_proxy = true;
  bool http2_only = false;
  // Reads in larger steps, and keeps more connections.
  bool is_for_files = false;
  // The name of an abstract Unix socket that takes the place of every address.
  std::string local_socket;
};

// Safe to share between threads.
class Client {
 public:
  explicit Client(ClientOptions options = {});
  ~Client();

  // Any status is a success here. Errors are failures to get an answer.
  Result<Response> send(const Request& request) const;

 private:
  class Session;

  ClientOptions options_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Session>> idle_;
};

}  // namespace davit::http
