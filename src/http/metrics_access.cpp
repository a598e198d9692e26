#include "http/metrics_access.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/text.hpp"

namespace davit::http {

bool MetricsAccess::admits(const ServerRequest& request) const {
  // Not the rest of 127.0.0.0/8: a service mesh passes the network's calls on from such an address.
  const std::string& peer = request.peer;
  if (is_open || peer == "127.0.0.1" || peer == "::1") return true;
  return matches_secret(bearer_token(request), trim(decode_text(read_file(token_file).value_or(""))));
}

void MetricsAccess::refuse(Responder& responder) {
  responder.send(401, "text/plain", "beyond loopback, send the token of --metrics-token-file as a bearer token\n",
                 {{"WWW-Authenticate", "Bearer"}});
}

bool matches_secret(std::string_view given, std::string_view secret) {
  return !secret.empty() && sha256_hex(given) == sha256_hex(secret);
}

std::string_view bearer_token(const ServerRequest& request) {
  return trim(cut(request.header("authorization"), ' ').second);
}

}  // namespace davit::http
