#include "gateway/auth/key_ring.hpp"

#include <cmath>

#include "base/digest.hpp"
#include "gateway/auth/admin_token.hpp"

namespace davit::gateway {
namespace {

std::unexpected<LocalReply> over_limit(std::uint32_t limit, std::string_view unit, Duration wait) {
  return std::unexpected(LocalReply{429, "rate_limit_exceeded",
                                    fmt::format("this key is at its limit of {} {}", limit, unit),
                                    static_cast<int>(std::ceil(to_seconds(wait)))});
}

std::string team_secret_of(std::string_view team, std::string_view install_secret) {
  return hmac_sha256(install_secret, fmt::format("team {}", team));
}

}  // namespace

Duration TokenBucket::wait_for(double needed, double per_minute, TimePoint now) {
  if (per_minute == 0) spent_ = 0;
  const double per_second = per_minute / 60;
  spend(-per_second * std::max(0.0, to_seconds(now - refilled_)));
  refilled_ = std::max(now, refilled_);
  const double lacking = spent_ + needed - per_minute;
  return per_minute == 0 || lacking <= 0 ? 0s : from_seconds(lacking / per_second);
}

KeyRing::KeyRing(const std::vector<ApiKey>& keys, const KeyRing* earlier, std::string_view install_secret)
    : install_secret_(install_secret) {
  for (const ApiKey& key : keys) {
    const bool known = earlier != nullptr && earlier->callers_.contains(key.id);
    callers_[key.id] =
        std::make_shared<Caller>(key, known ? earlier->callers_.at(key.id)->usage : std::make_shared<KeyUsage>(),
                                 signing_key_of(key, install_secret), team_secret_of(key.team, install_secret));
  }
}

std::shared_ptr<const Caller> KeyRing::find(std::string_view token) const {
  std::shared_ptr<const Caller> caller = find_by_id(id_in(token));
  return caller && sha256_hex(token) == caller->key.token_hash ? caller : nullptr;
}

std::shared_ptr<const Caller> KeyRing::find_by_id(std::string_view id) const {
  const auto found = callers_.find(id);
  return found == callers_.end() || found->second->key.revoked ? nullptr : found->second;
}

Result<std::shared_ptr<const Caller>> KeyRing::find_by_admin_token(std::string_view token) const {
  TRY(check_admin_token(token, install_secret_, WallClock::now()));
  return std::make_shared<const Caller>(Caller{.key = {.team = "administrator"},
                                               .usage = std::make_shared<KeyUsage>(),
                                               .team_secret = team_secret_of("", install_secret_),
                                               .is_administrator = true});
}

HttpResult<Permit> Permit::acquire(const Caller& caller, std::optional<std::uint64_t> estimated_tokens,
                                   std::uint32_t gateways, TimePoint now) {
  const auto share_of = [&](std::uint32_t limit) { return std::ceil(static_cast<double>(limit) / gateways); };
  const ApiKey& key = caller.key;
  KeyUsage& usage = *caller.usage;
  const std::scoped_lock lock(usage.mutex);
  if (estimated_tokens && key.max_concurrency > 0 && usage.in_flight >= share_of(key.max_concurrency)) {
    return over_limit(key.max_concurrency, "at once", 1s);
  }
  if (const Duration wait = usage.requests.wait_for(1, share_of(key.requests_per_minute), now); wait > 0s) {
    return over_limit(key.requests_per_minute, "requests a minute", wait);
  }
  if (const Duration wait = usage.tokens.wait_for(1, share_of(key.tokens_per_minute), now);
      estimated_tokens && wait > 0s) {
    return over_limit(key.tokens_per_minute, "tokens a minute", wait);
  }
  ++usage.in_flight;
  usage.requests.spend(1);
  usage.tokens.spend(static_cast<double>(estimated_tokens.value_or(0)));
  Permit permit;
  permit.usage_ = caller.usage;
  permit.charged_ = estimated_tokens.value_or(0);
  return permit;
}

Permit::~Permit() {
  if (!usage_) return;
  const std::scoped_lock lock(usage_->mutex);
  --usage_->in_flight;
  ++usage_->all_requests;
  usage_->all_tokens += used_;
  usage_->tokens.spend(static_cast<double>(used_) - static_cast<double>(charged_));
}

}  // namespace davit::gateway
