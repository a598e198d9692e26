#include "gateway/auth/api_key.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/pattern.hpp"

namespace davit::gateway {
namespace {

constexpr std::string_view token_prefix = "dvt-";

bool is_granted(const Strings& granted, std::string_view name) {
  return granted.empty() || std::ranges::count(granted, name) > 0;
}

std::string give_new_token(ApiKey& key) {
  std::string token = fmt::format("{}{}-{}", token_prefix, key.id, to_hex(random_bytes(24)));
  // The token is random and long, so a fast hash is as safe as a slow one.
  key.token_hash = sha256_hex(token);
  return token;
}

// A field of the wrong type would read as empty, which for a grant or a limit means no bound at all.
Result<> check_understood(const Json& stored, const Json& understood, std::string_view subject) {
  for (const auto& [field, value] : members_at(stored)) {
    const bool is_same_time = parse_time(text_at(value)) && parse_time(text_at(member(understood, field)));
    if (!understood.contains(field) || (member(understood, field) != value && !is_same_time)) {
      return fail(Code::invalid, "{} has a bad field \"{}\"", subject, field);
    }
  }
  return {};
}

}  // namespace

bool ApiKey::grants_namespace(std::string_view ns) const { return ns.empty() || is_granted(namespaces, ns); }

bool ApiKey::grants(std::string_view ns, std::string_view model) const {
  return grants_namespace(ns) && is_granted(models, model);
}

Result<> check_team_name(std::string_view name) {
  if (matches_pattern(name, R"(^\w[-\w.]{0,62}$)")) return {};
  return fail(Code::misuse, "a team's name is up to 63 letters, digits, '-', '_' and '.'");
}

std::string issue(ApiKey& key) {
  // A spreadsheet would take an id that begins with a digit for a number, now and then.
  do {
    key.id = to_hex(random_bytes(6));
  } while (key.id.front() < 'a');
  key.created = format_time(WallClock::now());
  return give_new_token(key);
}

std::string rotate(ApiKey& key, Duration grace) {
  ++key.rotations;
  key.previous_token_hash = key.token_hash;
  key.previous_expires = WallClock::now() + grace;
  return give_new_token(key);
}

std::string_view id_in(std::string_view token) {
  if (!token.starts_with(token_prefix)) return {};
  token.remove_prefix(token_prefix.size());
  return token.substr(0, token.rfind('-'));
}

std::string signing_key_of(const ApiKey& key, int rotations, std::string_view install_secret) {
  return to_hex(hmac_sha256(install_secret, rotations == 0 ? key.id : fmt::format("{}/{}", key.id, rotations)));
}

Json describe_key(const ApiKey& key) {
  const auto time = [](const std::optional<WallTime>& value) { return value ? Json(format_time(*value)) : Json(); };
  Json described = key.limits.write();
  described.update({{"id", key.id},
                    {"name", key.name},
                    {"team", key.team},
                    {"tokenSha256", key.token_hash},
                    {"created", key.created},
                    {"expires", time(key.expires)},
                    {"revoked", key.revoked},
                    {"rotations", key.rotations},
                    {"previousTokenSha256", key.previous_token_hash},
                    {"previousExpires", time(key.previous_expires)},
                    {"namespaces", key.namespaces},
                    {"models", key.models},
                    {"priority", key.priority}});
  return described;
}

// A gateway refuses a key with a field that it does not know, so during an upgrade only keys that use one are refused.
Json write_key(const ApiKey& key) {
  Json stored = describe_key(key);
  const Json unset = describe_key({});
  for (const char* field : {"name", "expires", "budgets", "rotations", "previousTokenSha256", "previousExpires"}) {
    if (stored[field] == unset[field]) stored.erase(field);
  }
  return stored;
}

Result<ApiKey> read_key(const Json& stored) {
  ApiKey key{.id = text_at(stored, "id"),
             .name = text_at(stored, "name"),
             .team = text_at(stored, "team"),
             .token_hash = text_at(stored, "tokenSha256"),
             .created = text_at(stored, "created"),
             .expires = parse_time(text_at(stored, "expires")),
             .revoked = flag_at(stored, "revoked"),
             .rotations = static_cast<int>(integer_at(stored, "rotations")),
             .previous_token_hash = text_at(stored, "previousTokenSha256"),
             .previous_expires = parse_time(text_at(stored, "previousExpires")),
             .namespaces = strings_at(stored, "namespaces"),
             .models = strings_at(stored, "models"),
             .priority = static_cast<int>(integer_at(stored, "priority"))};
  if (key.id.empty() || !is_hex(key.token_hash, 64)) return fail(Code::invalid, "a key needs an id and a tokenSha256");
  if (!matches_pattern(key.id, R"(^\w[-\w.]{0,62}$)")) {
    return fail(Code::invalid, "a key's id is up to 63 letters, digits, '-', '_' and '.'");
  }
  if (!key.team.empty()) TRY(check_team_name(key.team));
  key.limits = TRY(Limits::read(stored));
  TRY(check_understood(stored, describe_key(key), "the key " + key.id));
  key.token_hash = lowercase(key.token_hash);
  return key;
}

Json write_team(const Team& team) {
  Json stored = team.limits.write();
  stored["name"] = team.name;
  return stored;
}

Result<Team> read_team(const Json& stored) {
  Team team{text_at(stored, "name")};
  TRY(check_team_name(team.name));
  team.limits = TRY(Limits::read(stored));
  TRY(check_understood(stored, write_team(team), "the team " + team.name));
  return team;
}

}  // namespace davit::gateway
