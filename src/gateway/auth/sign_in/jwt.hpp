// JSON web tokens, and the public keys of those who sign them.
#pragma once

#include <memory>

#include "base/clock.hpp"
#include "base/json.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): it is cjose's.
struct _cjose_jwk_int;

namespace davit::gateway {

inline bool looks_like_jwt(std::string_view token) {
  return token.starts_with("ey") && std::ranges::count(token, '.') == 2;
}

// Nothing in it can be believed until a KeySet has verified it.
struct Jwt {
  std::string_view text;
  Json header;
  Json claims;

  static Result<Jwt> parse(std::string_view text);
  // Gives the time at which it stops being accepted.
  [[nodiscard]] Result<WallTime> check_claims(std::string_view audience, WallTime now) const;
};

class KeySet {
 public:
  // Keys that are not for signing with RSA or an elliptic curve are left out.
  static Result<KeySet> read(const Json& published);

  // Code::not_found means that a newer set may have its key.
  [[nodiscard]] Result<> verify(const Jwt& token) const;

 private:
  struct Key {
    std::string id;
    std::shared_ptr<_cjose_jwk_int> jwk;
  };

  std::vector<Key> keys_;
};

}  // namespace davit::gateway
