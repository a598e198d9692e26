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

inline constexpr std::string_view signature_scheme = "AWS4-HMAC-SHA256";

// What the headers of a signed request say about its signature.
struct RequestSignature {
  std::string access_key;
  Scope scope;
  // As in X-Amz-Date.
  std::string time;
  // Those that were signed.
  http::Headers headers;
  std::string signature;

  // Fails if they are malformed, or were made too long before or after `now`.
  static Result<RequestSignature> read(const http::Headers& all, WallTime now);
  // `target` is the path and query as they were sent.
  [[nodiscard]] bool holds(std::string_view method, std::string_view target, std::string_view body,
                           const std::string& secret_key) const;
};

}  // namespace davit::aws
