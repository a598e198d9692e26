// Decides who is calling: by a bearer token, or by AWS's signature with a key's signing secret.
#pragma once

#include "aws/signature.hpp"
#include "gateway/auth/key_ring.hpp"
#include "gateway/request/request.hpp"
#include "gateway/settings.hpp"

namespace davit::gateway {

struct Credential {
  // Null for a caller that needs no key.
  std::shared_ptr<const Caller> caller;
  // If this is set, the caller has only claimed its key, and `check_signature` must follow.
  std::unique_ptr<aws::RequestSignature> unverified_signature;

  [[nodiscard]] const ApiKey* key() const { return caller ? &caller->key : nullptr; }
};

// From the head alone.
HttpResult<Credential> authenticate(const Request& request, const Settings& settings, const KeyRing& keys);
HttpResult<> check_signature(const Credential& credential, const Request& request, std::string_view body);

}  // namespace davit::gateway
