// What is stored about a caller's key, and about a team. A key's token is shown once, and only its hash is kept.
#pragma once

#include "gateway/auth/limits.hpp"

namespace davit::gateway {

struct ApiKey {
  std::string id;
  // For people; it need not be unique.
  std::string name;
  std::string team;
  std::string token_hash;
  std::string created;
  std::optional<WallTime> expires;
  // A revoked key stays on record, so that revoking the last one does not open a keyless listener.
  bool revoked = false;
  // How often it has been rotated, and the token from before the last time, which holds until `previous_expires`.
  int rotations = 0;
  std::string previous_token_hash;
  std::optional<WallTime> previous_expires;

  // An empty list grants all.
  Strings namespaces;
  Strings models;
  Limits limits;
  // Higher goes first in a queue.
  int priority = 0;

  // Fixed back ends have no namespace, and are in every key's reach.
  [[nodiscard]] bool grants_namespace(std::string_view ns) const;
  [[nodiscard]] bool grants(std::string_view ns, std::string_view model) const;
  [[nodiscard]] bool has_expired() const { return expires && *expires <= WallClock::now(); }
  [[nodiscard]] bool is_in_grace() const { return previous_expires > WallClock::now(); }
};

// Its limits hold for all its callers together.
struct Team {
  std::string name;
  Limits limits;
};

Result<> check_team_name(std::string_view name);

// Gives `key` its id, hash and time, and returns its token.
std::string issue(ApiKey& key);
// Returns the new token. The old one holds for `grace`.
std::string rotate(ApiKey& key, Duration grace);
// Tokens are "dvt-ID-SECRET". Empty for any other text.
std::string_view id_in(std::string_view token);
// What a key's holder signs with, where its id is the access key. Nothing about it is stored.
std::string signing_key_of(const ApiKey& key, int rotations, std::string_view install_secret);

// With every field.
Json describe_key(const ApiKey& key);
// Without those that are optional and unset.
Json write_key(const ApiKey& key);
Result<ApiKey> read_key(const Json& stored);
Json write_team(const Team& team);
Result<Team> read_team(const Json& stored);

}  // namespace davit::gateway
