#include "gateway/auth/key_ring.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "gateway/auth/admin_token.hpp"

namespace davit::gateway {
namespace {

constexpr size_t salt_digits = 32;

std::string team_secret_of(std::string_view team, std::string_view install_secret) {
  return hmac_sha256(install_secret, fmt::format("team {}", team));
}

}  // namespace

std::string cache_salt_for(std::string_view team_secret, std::string_view callers_salt) {
  return to_hex(hmac_sha256(team_secret, fmt::format("cache_salt {}", callers_salt))).substr(0, salt_digits);
}

KeyRing::KeyRing(const std::vector<ApiKey>& keys, const KeyRing* earlier, std::string_view install_secret,
                 PeerOutbox& outbox)
    : install_secret_(install_secret) {
  for (const ApiKey& key : keys) {
    const bool known = earlier != nullptr && earlier->callers_.contains(key.id);
    const auto usage = known ? earlier->callers_.at(key.id)->usage : std::make_shared<KeyUsage>(key, &outbox);
    usage->set_limits(key);
    callers_[key.id] = std::make_shared<Caller>(key, usage, signing_key_of(key, install_secret),
                                                team_secret_of(key.team, install_secret));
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
                                               .usage = std::make_shared<KeyUsage>(ApiKey(), nullptr),
                                               .team_secret = team_secret_of("", install_secret_),
                                               .is_administrator = true});
}

}  // namespace davit::gateway
