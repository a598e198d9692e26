// Admits callers by tokens from OpenID Connect issuers and from the cluster's API server, with no stored key.
#pragma once

#include <deque>

#include "base/metrics.hpp"
#include "gateway/auth/key_ring.hpp"
#include "gateway/auth/sign_in/issuer.hpp"

namespace davit::gateway {

// The code of a refusal that waiting may mend: the issuer is being asked for a key that it may just have begun to use.
inline constexpr std::string_view fetching_keys_code = "issuer_slow";

class SignIn {
 public:
  // `cluster` may be null, and must otherwise outlive it.
  static Result<std::unique_ptr<SignIn>> start(const std::vector<IssuerRules>& issuers, const kube::Client* cluster);

  // `arrived` is when the token's request did.
  HttpResult<std::shared_ptr<const Caller>> find(std::string_view token, const std::shared_ptr<const KeyRing>& ring,
                                                 TimePoint arrived);
  void write(metrics::TextEncoder& page) const;

 private:
  // It holds for as long as what it was made from does.
  struct Verified {
    std::shared_ptr<const Caller> caller;
    WallTime until;
    const Issuer* issuer = nullptr;
    std::weak_ptr<const Issuer::Keys> keys;
    std::weak_ptr<const KeyRing> ring;
  };

  Issuer* issuer_of(const Jwt& token);
  HttpResult<Verified> verify(std::string_view text, const std::shared_ptr<const KeyRing>& ring, TimePoint arrived);

  std::deque<Issuer> issuers_;
  std::mutex mutex_;
  // By the token's hash.
  std::unordered_map<std::string, Verified> verified_;
};

}  // namespace davit::gateway
