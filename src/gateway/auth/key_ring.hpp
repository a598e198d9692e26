// The keys in force.
#pragma once

#include <map>
#include <memory>

#include "gateway/auth/key_usage.hpp"

namespace davit::gateway {

std::string cache_salt_for(std::string_view team_secret, std::string_view callers_salt);

struct Caller {
  ApiKey key;
  std::shared_ptr<KeyUsage> usage;
  std::string signing_key;
  // The same for every key of its team, in every gateway, and known to no caller.
  std::string team_secret;
  // Whether it has an admin token, and so may be told which replica answered.
  bool is_administrator = false;
  // Most requests bring no salt of their own, and deriving one takes longer than reading them.
  std::string usual_salt = cache_salt_for(team_secret, "");

  // What the engine is sent in place of the caller's own, which may be empty.
  [[nodiscard]] std::string cache_salt(std::string_view own) const {
    return own.empty() ? usual_salt : cache_salt_for(team_secret, own);
  }
};

// Empty for a caller without a key.
inline std::string_view team_secret_of(const Caller* caller) {
  return caller != nullptr ? caller->team_secret : std::string_view();
}

class KeyRing {
 public:
  // Usage is carried over from `earlier`, which may be null.
  KeyRing(const std::vector<ApiKey>& keys, const KeyRing* earlier, std::string_view install_secret, PeerOutbox& outbox);

  [[nodiscard]] bool empty() const { return callers_.empty(); }
  // Null for a token that is unknown or revoked.
  [[nodiscard]] std::shared_ptr<const Caller> find(std::string_view token) const;
  // The same, for a caller that has yet to prove that the key is its own.
  [[nodiscard]] std::shared_ptr<const Caller> find_by_id(std::string_view id) const;
  [[nodiscard]] Result<std::shared_ptr<const Caller>> find_by_admin_token(std::string_view token) const;
  [[nodiscard]] const std::map<std::string, std::shared_ptr<const Caller>, std::less<>>& callers() const {
    return callers_;
  }

 private:
  std::map<std::string, std::shared_ptr<const Caller>, std::less<>> callers_;
  std::string install_secret_;
};

}  // namespace davit::gateway
