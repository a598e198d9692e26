// The socket and the certificate with which an agent serves its peers.
#pragma once

#include "http/server.hpp"

namespace davit::agent {

struct PeerListener {
  http::Listener listener;
  std::string url;
  std::string certificate;
  http::TlsContext tls;

  // `host` is the address at which others reach it.
  static Result<PeerListener> open(http::Listener listener, const std::string& host);
};

}  // namespace davit::agent
