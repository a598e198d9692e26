// AWS's Signature Version 4.
#pragma once

#include "base/clock.hpp"
#include "http/client.hpp"

namespace davit::aws {

struct Credentials {
  // Empty for an anonymous caller.
  std::string access_key;
  std::string secret_key;
  std::string session_token;
  WallTime expires = WallTime::max();
};

struct Scope {
  std::string service;
  std::string region;
};

// Adds the headers that sign the request and all its present headers. Its URL must be percent-encoded already.
Result<> sign(http::Request& request, const Credentials& credentials, const Scope& scope, WallTime now);

}  // namespace davit::aws
