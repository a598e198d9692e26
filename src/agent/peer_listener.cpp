#include "agent/peer_listener.hpp"

namespace davit::agent {
namespace {

// A new one is made at every start.
constexpr Duration certificate_lifetime = 24h * 3650;

}  // namespace

Result<PeerListener> PeerListener::open(http::Listener listener, const std::string& host) {
  const http::Identity identity = TRY(http::make_self_signed({host}, certificate_lifetime));
  http::TlsContext tls = TRY(http::make_server_context(identity));
  std::string url = "https://" + http::Address{host, listener.address.port}.text();
  return PeerListener{std::move(listener), std::move(url), identity.certificate, std::move(tls)};
}

}  // namespace davit::agent
