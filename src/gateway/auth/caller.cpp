#include "gateway/auth/caller.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"

namespace davit::gateway {

std::string cache_salt_for(std::string_view team_secret, std::string_view callers_salt) {
  constexpr size_t digits = 32;
  return to_hex(hmac_sha256(team_secret, fmt::format("cache_salt {}", callers_salt))).substr(0, digits);
}

HttpResult<Permits> Caller::acquire(const std::optional<Estimate>& estimate, RateLimitHeaders& headers,
                                    TimePoint now) const {
  Permit own = TRY(account->acquire(estimate, headers, now, own_limits()));
  HttpResult<Permit> team = team_account->acquire(estimate, headers, now);
  if (team) return Permits{std::move(own), std::move(*team)};
  own.cancel();
  return std::unexpected(std::move(team.error()));
}

void Caller::charge(const usage::Counts& used, std::optional<Permits>& permits) const {
  account->charge(used);
  team_account->charge(used);
  if (!permits) return;
  permits->own.settle(used);
  permits->team.settle(used);
  permits.reset();
}

}  // namespace davit::gateway
