// Every account that this gateway knows. They outlast changes to keys, and include those that only peers have seen.
#pragma once

#include <unordered_map>

#include "gateway/auth/account.hpp"
#include "gateway/auth/api_key.hpp"

namespace davit::gateway {

// Past this many, those that no key, team or request refers to are forgotten.
inline constexpr size_t max_accounts = 100'000;

class Accounts {
 public:
  explicit Accounts(PeerOutbox& outbox) : outbox_(outbox) {}

  // Adds it if it is new.
  std::shared_ptr<Account> get(const std::string& id);
  // Any other team has no limits from now on.
  void set_teams(const std::vector<Team>& teams);
  [[nodiscard]] std::vector<std::shared_ptr<Account>> all() const;

 private:
  std::shared_ptr<Account> find_or_add(const std::string& id);

  PeerOutbox& outbox_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Account>> accounts_;
  size_t forget_at_ = max_accounts;
  std::map<std::string, std::shared_ptr<Account>> limited_teams_;
};

}  // namespace davit::gateway
