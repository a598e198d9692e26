// The administrator's word on whose tokens are accepted, and on the team, grants and limits that their claims give.
#pragma once

#include "base/files.hpp"
#include "gateway/auth/api_key.hpp"

namespace davit::gateway {

struct SignInRule {
  // Shell patterns, by the claim that must match each.
  StringMap claims;
  // Its team and grants may have {CLAIM} in them.
  ApiKey key;
};

struct IssuerRules {
  // Comes before the subject in a caller's id.
  std::string name;
  // Empty for the cluster's own service accounts.
  std::string url;
  std::string audience;
  // In PEM; empty for the system's.
  std::string authority;
  std::vector<SignInRule> rules;

  // By the first rule that matches. The claims must have been verified.
  [[nodiscard]] Result<ApiKey> key_for(const Json& claims) const;
};

Result<std::vector<IssuerRules>> load_sign_in_rules(const fs::path& path);
// Whether keys may be fetched from there: over TLS, or on loopback.
Result<> check_issuer_url(const std::string& url);

}  // namespace davit::gateway
