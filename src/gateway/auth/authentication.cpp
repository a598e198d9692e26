#include "gateway/auth/authentication.hpp"

#include "gateway/auth/admin_token.hpp"

namespace davit::gateway {
namespace {

HttpResult<> check_expiry(const ApiKey& key) {
  if (!key.has_expired()) return {};
  return refuse(401, "expired_api_key", "the key expired at {}", format_time(*key.expires));
}

HttpResult<Credential> take_claim(const Request& request, const KeyRing& keys) {
  Result<aws::RequestSignature> claim = aws::RequestSignature::read(request.signed_headers, WallClock::now());
  if (!claim) return refuse(403, "invalid_signature", "{}", claim.error().text());
  std::shared_ptr<const Caller> caller = keys.find_by_id(claim->access_key);
  if (!caller) {
    return refuse(401, "invalid_api_key", "the access key is unknown or was revoked; `davit keys aws ID` prints one");
  }
  return Credential{caller, std::make_unique<aws::RequestSignature>(std::move(*claim)),
                    keys.signing_keys_of(caller->key)};
}

}  // namespace

HttpResult<Credential> authenticate(const Request& request, const Settings& settings,
                                    const std::shared_ptr<const KeyRing>& keys, SignIn* sign_in) {
  if (request.token.starts_with(admin_token_prefix)) {
    Result<std::shared_ptr<const Caller>> holder = keys->find_by_admin_token(request.token);
    if (!holder) return refuse(401, "invalid_api_key", "{}", holder.error().text());
    return Credential{std::move(*holder)};
  }
  if (settings.no_auth) return Credential();
  if (settings.open_without_keys && keys->empty() && sign_in == nullptr) {
    if (!request.from_foreign_page) return Credential();
    return refuse(403, "foreign_origin",
                  "a web page that is not on this machine needs a key; make one with `davit keys create`");
  }
  if (!request.signed_headers.empty()) return take_claim(request, *keys);
  if (request.token.empty()) {
    return refuse(401, "missing_api_key", "this gateway needs a key; send it as Authorization: Bearer KEY");
  }
  if (auto caller = keys->find(request.token)) {
    TRY(check_expiry(caller->key));
    return Credential{std::move(caller)};
  }
  if (sign_in != nullptr && looks_like_jwt(request.token)) {
    return Credential{TRY(sign_in->find(request.token, keys, request.began))};
  }
  return refuse(401, "invalid_api_key", "the key is unknown or was revoked; `davit keys list` shows those in force");
}

HttpResult<> check_signature(const Credential& credential, const Request& request, std::string_view body) {
  for (const std::string& secret : credential.signing_keys) {
    if (credential.unverified_signature->holds(request.method, request.target, body, secret)) {
      return check_expiry(credential.caller->key);
    }
  }
  return refuse(403, "invalid_signature",
                "the signature does not match; check the secret key, and that no proxy changes the Host or the path");
}

}  // namespace davit::gateway
