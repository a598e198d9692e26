// What a server needs in order to speak TLS.
#pragma once

#include <memory>

#include "http/identity.hpp"

struct ssl_ctx_st;

namespace davit::http {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// What a listener has for a new connection.
struct TlsOffer {
  // Null for none.
  TlsContext context;
  // If not, the client chooses.
  bool is_required = false;
};

// Both speak TLS 1.2 and later. The first has no certificate, so it must pass each connection on to another.
TlsContext make_bare_context();
Result<TlsContext> make_server_context(const Identity& identity);

}  // namespace davit::http
