// The certificates a server presents.
#pragma once

#include <memory>
#include <string>

#include "base/clock.hpp"
#include "base/text.hpp"

struct ssl_ctx_st;

namespace davit::http {

// Both in PEM.
struct Identity {
  std::string certificate;
  std::string key;
};

// A certificate for `hosts` (names or IP addresses) that is its own authority.
Result<Identity> make_self_signed(const Strings& hosts, Duration lifetime);
// Whether the certificate names `host` and has not expired by `time`.
bool certifies(const Identity& identity, const std::string& host, WallTime time);

// The signature over SHA-256 of `bytes`, by a private key in PEM.
Result<std::string> sign_with(const std::string& key, std::string_view bytes);

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Speaks TLS 1.2 and later.
Result<TlsContext> make_server_context(const Identity& identity);

}  // namespace davit::http
