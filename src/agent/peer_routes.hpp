// What an agent answers to others that show the token:
//
//   /copies/NAME                                 how many bytes of it are here
//   /copies/NAME/ID?offset=N&length=N[&wait=1]   as many of those bytes as are here, in a row; it may be none
#pragma once

#include "agent/options.hpp"
#include "http/server.hpp"

namespace davit::agent {

void serve_peer(const Options& options, const http::ServerRequest& request, http::Responder& responder);

}  // namespace davit::agent
