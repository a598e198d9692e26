// How the requests of an endpoint or a pool are routed and priced, as far as its davit.dev/ annotations say.
#pragma once

#include "api/prices.hpp"

namespace davit::api {

inline constexpr std::string_view session_key_annotation = "davit.dev/session-key";
inline constexpr std::string_view events_port_annotation = "davit.dev/kv-events-port";
inline constexpr std::string_view replay_port_annotation = "davit.dev/kv-replay-port";
inline constexpr std::string_view shared_cache_annotation = "davit.dev/shared-prefix-cache";
inline constexpr std::string_view kv_transfer_annotation = "davit.dev/trust-kv-transfer";
inline constexpr std::string_view fallback_annotation = "davit.dev/fallback-models";

struct RoutingSettings {
  // As manifests name it.
  std::string strategy;
  // The header or body field that names a session; empty for the usual ones.
  std::string session_key;
  // Where engines publish cache events and replay them, by default as vLLM does. Zero is nowhere.
  std::uint16_t events_port = 5557;
  std::uint16_t replay_port = 5558;
  // Whether teams may reuse each other's cached prompts.
  bool shares_prefix_cache = false;
  // Whether a request may name another engine to exchange KV cache with.
  bool trusts_kv_transfer = false;
  // In the order in which they are tried.
  Strings fallback_models;
  // They take the place of the price of its hardware.
  std::optional<TokenPrices> token_prices;

  bool operator==(const RoutingSettings&) const = default;
};

// All but the strategy.
Result<RoutingSettings> read_routing_annotations(const Json& object);

}  // namespace davit::api
