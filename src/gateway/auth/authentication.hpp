// Decides who is calling: by a key's token, by a token from an issuer, or by AWS's signature with a key's signing
// secret.
#pragma once

#include "aws/signature.hpp"
#include "gateway/auth/sign_in/sign_in.hpp"
#include "gateway/request/request.hpp"
#include "gateway/settings.hpp"

namespace davit::gateway {

struct Credential {
  // Null for a caller that needs no key.
  std::shared_ptr<const Caller> caller;
  // If this is set, the caller has only claimed its key, and `check_signature` must follow.
  std::unique_ptr<aws::RequestSignature> unverified_signature;
  Strings signing_keys;

  [[nodiscard]] const ApiKey* key() const { return caller ? &caller->key : nullptr; }
};

// From the head alone. `sign_in` may be null.
HttpResult<Credential> authenticate(const Request& request, const Settings& settings,
                                    const std::shared_ptr<const KeyRing>& keys, SignIn* sign_in);
HttpResult<> check_signature(const Credential& credential, const Request& request, std::string_view body);

}  // namespace davit::gateway
