// What a server or a client on an event loop needs in order to speak TLS.
#pragma once

#include <memory>

#include "http/identity.hpp"

struct ssl_ctx_st;

namespace davit::http {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// What a listener has for a new connection.
struct DownstreamTls {
  // Null for none.
  TlsContext context;
  // If not, the client chooses.
  bool is_required = false;
};

// What a client expects of a server.
struct UpstreamTls {
  // Null for no TLS.
  TlsContext context;
  // The name or IP address that its certificate must have; empty for any.
  std::string host;
};

// `authority` is in PEM. Without one, the system's are trusted if the server is to be verified at all.
Result<TlsContext> make_client_context(const std::string& authority, bool verifies);

// Has a client ask for HTTP/2 alone, and a server choose that where it may.
void prefer_http2(const TlsContext& context);

// Both speak TLS 1.2 and later. The first has no certificate, so it must pass each connection on to another.
TlsContext make_bare_context();
Result<TlsContext> make_server_context(const Identity& identity);

}  // namespace davit::http
