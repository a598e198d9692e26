// The Kubernetes API of one machine. It can start programs, so every route needs the token.
#pragma once

#include "standalone/folders.hpp"
#include "standalone/server/api_request.hpp"

namespace davit::standalone {

class ApiServer {
 public:
  // `inner` is for the rest of this process, whose dozens of watches would each pay for TLS in time and memory.
  ApiServer(Registry& registry, Folders folders, http::Listener listener, http::TlsContext tls, http::Listener inner,
            const std::string& token);
  ~ApiServer() { stopping_.request_stop(); }

 private:
  void handle(const http::ServerRequest& incoming, http::Responder& responder) const;
  [[nodiscard]] Result<> serve(const ApiRequest& request, http::Responder& responder) const;
  [[nodiscard]] Result<Json> write(const ApiRequest& request) const;
  [[nodiscard]] Result<Json> patch(const ApiRequest& request, const Json& body) const;
  [[nodiscard]] Result<std::string> remove_all(const ApiRequest& request) const;

  Registry& registry_;
  Folders folders_;
  // Comparing hashes takes the same time however much of a guess is right.
  std::string authorization_hash_;
  std::stop_source stopping_;
  http::Server server_;
  http::Server inner_server_;
};

}  // namespace davit::standalone
