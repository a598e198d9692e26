// How clients reach the gateways, which is what certificates and DNS records must fit.
#pragma once

#include "api/grants.hpp"
#include "http/address.hpp"

namespace davit::controllers::exposure {

struct Options {
  // The namespace of the endpoints; empty for all.
  std::string ns;
  // Davit's own.
  std::string home_ns;
  api::Grants grants;
  // The gateways' Service; empty if there is none.
  std::string gateway_service;
  // What DNS records point to; empty for that Service's load balancer.
  std::string public_address;
  // Who is asked whether a record resolves; empty for the machine's own servers.
  http::Address dns_server;
};

}  // namespace davit::controllers::exposure
