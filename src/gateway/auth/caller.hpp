// Someone who has shown a key or a token, with the two accounts that their requests count against.
#pragma once

#include "gateway/auth/accounts.hpp"

namespace davit::gateway {

std::string cache_salt_for(std::string_view team_secret, std::string_view callers_salt);

struct Permits {
  Permit own;
  Permit team;
};

struct Caller {
  // For one who has signed in, it is made up from the rule that their token matched.
  ApiKey key;
  std::shared_ptr<Account> account;
  std::shared_ptr<Account> team_account;
  // The same for every key of its team, in every gateway, and known to no caller.
  std::string team_secret;
  // Whether it has an admin token, and so may be told which replica answered.
  bool is_administrator = false;
  bool is_signed_in = false;
  // Most requests bring no salt of their own, and deriving one takes longer than reading them.
  std::string usual_salt = cache_salt_for(team_secret, "");

  // What the engine is sent in place of the caller's own, which may be empty.
  [[nodiscard]] std::string cache_salt(std::string_view own) const {
    return own.empty() ? usual_salt : cache_salt_for(team_secret, own);
  }

  // These are as for an Account.
  [[nodiscard]] const Limits* own_limits() const { return is_signed_in ? &key.limits : nullptr; }
  [[nodiscard]] bool has_budget() const { return !key.limits.budgets.empty() || team_account->has_budget(); }
  [[nodiscard]] bool is_filled_by_peers() const {
    return account->is_filled_by_peers() || team_account->is_filled_by_peers();
  }
  HttpResult<Permits> acquire(const std::optional<Estimate>& estimate, RateLimitHeaders& headers, TimePoint now) const;
  // Then gives up the permits, if the request had any.
  void charge(const usage::Counts& used, std::optional<Permits>& permits) const;
};

// Empty for a caller without a key.
inline std::string_view team_secret_of(const Caller* caller) {
  return caller != nullptr ? caller->team_secret : std::string_view();
}

}  // namespace davit::gateway
