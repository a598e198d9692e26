// The keys in force.
#pragma once

#include "gateway/auth/caller.hpp"

namespace davit::gateway {

class KeyRing {
 public:
  // Gives the keys' accounts their limits. `accounts` must outlive it.
  KeyRing(const std::vector<ApiKey>& keys, std::string_view install_secret, Accounts& accounts);

  [[nodiscard]] bool empty() const { return callers_.empty(); }
  // Null for a token that is unknown, revoked or rotated out. The key may have expired.
  [[nodiscard]] std::shared_ptr<const Caller> find(std::string_view token) const;
  // The same, for a caller that has yet to prove that the key is its own.
  [[nodiscard]] std::shared_ptr<const Caller> find_by_id(std::string_view id) const;
  [[nodiscard]] Result<std::shared_ptr<const Caller>> find_by_admin_token(std::string_view token) const;
  // Those that it may sign with now.
  [[nodiscard]] Strings signing_keys_of(const ApiKey& key) const;
  [[nodiscard]] std::shared_ptr<const Caller> make_caller(const ApiKey& key, bool is_signed_in) const;

  [[nodiscard]] const std::map<std::string, std::shared_ptr<const Caller>, std::less<>>& callers() const {
    return callers_;
  }

 private:
  std::string install_secret_;
  Accounts& accounts_;
  std::map<std::string, std::shared_ptr<const Caller>, std::less<>> callers_;
  std::unordered_map<std::string, std::shared_ptr<const Caller>> by_token_hash_;
};

}  // namespace davit::gateway
