// How the requests of one pool are read: which name they are served under, their priority, team and session.
#pragma once

#include <functional>

#include "api/endpoint.hpp"
#include "api/pool_companions.hpp"
#include "gateway/body.hpp"
#include "gateway/keys/key.hpp"
#include "routing/strategy.hpp"

namespace davit::gateway {

struct Inquiry {
  const BodyFacts& facts;
  std::string_view body;
  // The engine's.
  std::string_view path;
  // Gives a header's value by its lower-case name; empty if it is absent.
  std::function<std::string_view(std::string_view)> header;
  // The cache_salt that the engine will see; empty for none.
  std::string_view salt;
  // Null for a caller without one.
  const ApiKey* key = nullptr;
};

struct Policy {
  routing::Strategy strategy = routing::Strategy::least_outstanding;
  // The header or body field that names a session; empty for the usual ones.
  std::string session_key;
  // Oldest first.
  std::vector<api::Companion> companions;

  // The result points into the inquiry and the policy.
  [[nodiscard]] routing::Request describe(const Inquiry& inquiry) const;
};

// Refuses a request that would have the engine, or a sidecar of its, connect to a host of the caller's choice.
Verdict<> check_kv_transfer(const Inquiry& inquiry, const api::Endpoint& endpoint);

}  // namespace davit::gateway
