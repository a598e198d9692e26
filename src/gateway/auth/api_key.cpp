#include "gateway/auth/api_key.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"

namespace davit::gateway {
namespace {

constexpr std::string_view token_prefix = "dvt-";

bool is_granted(const Strings& granted, std::string_view name) {
  return granted.empty() || std::ranges::count(granted, name) > 0;
}

}  // namespace

bool ApiKey::grants_namespace(std::string_view ns) const { return ns.empty() || is_granted(namespaces, ns); }

bool ApiKey::grants(std::string_view ns, std::string_view model) const {
  return grants_namespace(ns) && is_granted(models, model);
}

std::string issue(ApiKey& key) {
  key.id = to_hex(random_bytes(6));
  std::string token = fmt::format("{}{}-{}", token_prefix, key.id, to_hex(random_bytes(24)));
  // The token is random and long, so a fast hash is as safe as a slow one.
  key.token_hash = sha256_hex(token);
  key.created = format_time(WallClock::now());
  return token;
}

std::string_view id_in(std::string_view token) {
  return token.starts_with(token_prefix) ? cut(token.substr(token_prefix.size()), '-').first : std::string_view();
}

std::string signing_key_of(const ApiKey& key, std::string_view install_secret) {
  return to_hex(hmac_sha256(install_secret, key.id));
}

Json write_key(const ApiKey& key) {
  return {{"id", key.id},
          {"team", key.team},
          {"tokenSha256", key.token_hash},
          {"created", key.created},
          {"revoked", key.revoked},
          {"namespaces", key.namespaces},
          {"models", key.models},
          {"maxConcurrency", key.max_concurrency},
          {"requestsPerMinute", key.requests_per_minute},
          {"tokensPerMinute", key.tokens_per_minute},
          {"priority", key.priority}};
}

Result<ApiKey> read_key(const Json& stored) {
  ApiKey key{.id = text_at(stored, "id"),
             .team = text_at(stored, "team"),
             .token_hash = text_at(stored, "tokenSha256"),
             .created = text_at(stored, "created"),
             .revoked = flag_at(stored, "revoked"),
             .namespaces = strings_at(stored, "namespaces"),
             .models = strings_at(stored, "models"),
             .max_concurrency = static_cast<std::uint32_t>(integer_at(stored, "maxConcurrency")),
             .requests_per_minute = static_cast<std::uint32_t>(integer_at(stored, "requestsPerMinute")),
             .tokens_per_minute = static_cast<std::uint32_t>(integer_at(stored, "tokensPerMinute")),
             .priority = static_cast<int>(integer_at(stored, "priority"))};
  if (key.id.empty() || !is_hex(key.token_hash, 64)) return fail(Code::invalid, "a key needs an id and a tokenSha256");
  // A field of the wrong type would read as empty, which for a grant or a limit means no bound at all.
  const Json understood = write_key(key);
  for (const auto& [field, value] : members_at(stored)) {
    if (member(understood, field) != value) {
      return fail(Code::invalid, "the key {} has a bad field \"{}\"", key.id, field);
    }
  }
  return key;
}

}  // namespace davit::gateway
