// How the requests of one pool are read: which name they are served under, their priority, team and session.
#pragma once

#include <functional>

#include "api/endpoint.hpp"
#include "api/pool_policy.hpp"
#include "gateway/auth/api_key.hpp"
#include "gateway/request/body.hpp"
#include "routing/strategy.hpp"

namespace davit::gateway {

struct RoutingInput {
  const ParsedBody& parsed;
  std::string_view body;
  // The engine's.
  std::string_view path;
  // Gives a header's value by its lower-case name; empty if it is absent.
  std::function<std::string_view(std::string_view)> header;
  // The cache_salt that the engine will see; empty for none.
  std::string_view salt;
  // Null for a caller without one.
  const ApiKey* key = nullptr;
  // Takes the place of the model that the body and the policy name, unless it is empty.
  std::string_view model_override;
  // These two are as in routing::Request.
  std::uint64_t group = 0;
  std::span<const std::uint64_t> subset;
  bool sees_first_token = true;
};

struct RoutingPolicy {
  routing::Strategy strategy = routing::Strategy::least_outstanding;
  // The header or body field that names a session; empty for the usual ones.
  std::string session_key;
  // Oldest first.
  std::vector<api::PoolPolicy> pool_policies;

  // The result points into the input and the policy.
  [[nodiscard]] routing::Request describe(const RoutingInput& input) const;
};

// Refuses a request that would have the engine, or a sidecar of its, connect to a host of the caller's choice.
HttpResult<> check_kv_transfer(const RoutingInput& input, const api::Endpoint& endpoint);

}  // namespace davit::gateway
