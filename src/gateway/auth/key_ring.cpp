#include "gateway/auth/key_ring.hpp"

#include "base/digest.hpp"
#include "gateway/auth/admin_token.hpp"

namespace davit::gateway {
namespace {

std::string derive_team_secret(std::string_view team, std::string_view install_secret) {
  return hmac_sha256(install_secret, fmt::format("team {}", team));
}

}  // namespace

KeyRing::KeyRing(const std::vector<ApiKey>& keys, std::string_view install_secret, Accounts& accounts)
    : install_secret_(install_secret), accounts_(accounts) {
  for (const ApiKey& key : keys) {
    // Of two with one id, a revoked one counts.
    std::shared_ptr<const Caller>& caller = callers_[key.id];
    if (!caller || key.revoked) caller = make_caller(key, false);
  }
  for (const auto& [id, caller] : callers_) {
    if (caller->key.revoked) continue;
    caller->account->set_limits(caller->key.limits);
    by_token_hash_[caller->key.token_hash] = caller;
    if (caller->key.is_in_grace()) by_token_hash_.try_emplace(caller->key.previous_token_hash, caller);
  }
}

std::shared_ptr<const Caller> KeyRing::make_caller(const ApiKey& key, bool is_signed_in) const {
  return std::make_shared<const Caller>(Caller{.key = key,
                                               .account = accounts_.get(key.id),
                                               .team_account = accounts_.get(usage::team_account(key.team)),
                                               .team_secret = derive_team_secret(key.team, install_secret_),
                                               .is_signed_in = is_signed_in});
}

std::shared_ptr<const Caller> KeyRing::find(std::string_view token) const {
  const auto found = by_token_hash_.find(sha256_hex(token));
  if (found == by_token_hash_.end()) return nullptr;
  const auto& [hash, caller] = *found;
  return hash == caller->key.token_hash || caller->key.is_in_grace() ? caller : nullptr;
}

std::shared_ptr<const Caller> KeyRing::find_by_id(std::string_view id) const {
  const auto found = callers_.find(id);
  return found == callers_.end() || found->second->key.revoked ? nullptr : found->second;
}

Result<std::shared_ptr<const Caller>> KeyRing::find_by_admin_token(std::string_view token) const {
  TRY(check_admin_token(token, install_secret_, WallClock::now()));
  return std::make_shared<const Caller>(Caller{.key = {.team = "administrator"},
                                               .account = std::make_shared<Account>("", nullptr),
                                               .team_account = std::make_shared<Account>("", nullptr),
                                               .team_secret = derive_team_secret("", install_secret_),
                                               .is_administrator = true});
}

Strings KeyRing::signing_keys_of(const ApiKey& key) const {
  Strings keys{signing_key_of(key, key.rotations, install_secret_)};
  if (key.is_in_grace()) keys.push_back(signing_key_of(key, key.rotations - 1, install_secret_));
  return keys;
}

}  // namespace davit::gateway
