// What is stored about a caller's key. The bearer token itself is shown once, and only its hash is kept.
#pragma once

#include <cstdint>

#include "base/json.hpp"

namespace davit::gateway {

struct ApiKey {
  std::string id;
  std::string team;
  std::string token_hash;
  std::string created;
  // A revoked key stays on record, so that revoking the last one does not open a keyless listener.
  bool revoked = false;
  // An empty list grants all.
  Strings namespaces;
  Strings models;
  // Zero is no limit.
  std::uint32_t max_concurrency = 0;
  std::uint32_t requests_per_minute = 0;
  std::uint32_t tokens_per_minute = 0;
  // Higher goes first in a queue.
  int priority = 0;

  // Fixed back ends have no namespace, and are in every key's reach.
  [[nodiscard]] bool grants_namespace(std::string_view ns) const;
  [[nodiscard]] bool grants(std::string_view ns, std::string_view model) const;
};

// Gives `key` its id, hash and time, and returns its token.
std::string issue(ApiKey& key);
// Tokens are "dvt-ID-SECRET". Empty for any other text.
std::string_view id_in(std::string_view token);
// What a key's holder signs with, where its id is the access key. Nothing about it is stored.
std::string signing_key_of(const ApiKey& key, std::string_view install_secret);

Json write_key(const ApiKey& key);
Result<ApiKey> read_key(const Json& stored);

}  // namespace davit::gateway
