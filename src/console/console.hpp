// The web console's routes. Its files are public, and all that they then ask for needs an admin token. Only a chat
// changes anything.
#pragma once

#include "console/watches.hpp"
#include "http/server.hpp"

namespace davit::console {

class Console {
 public:
  struct Options {
    // The namespace that is served; empty for all.
    std::string ns;
    // Selects the Secrets in which gateways register.
    kube::Query gateways;
    // This gateway's own.
    std::string inference_url;
    std::function<Result<>(std::string_view token)> check_admin_token;
  };

  Console(const kube::Client& client, Options options);

  void handle(const http::ServerRequest& request, http::Responder& responder);

 private:
  Result<Json> read(std::string_view name, const http::ServerRequest& request);
  Result<Json> traffic();
  void relay(const http::ServerRequest& request, http::Responder& responder) const;

  Options options_;
  const RowList gateways_;
  Watches watches_;
  // Only gateways are called, and a certificate of theirs is for names that others use.
  http::Client transport_{{.verify_peer = false, .use_proxy = false}};
};

}  // namespace davit::console
