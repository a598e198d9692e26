// What gateways have seen, in the brief form that the console and `davit top` poll.
#pragma once

#include "base/object.hpp"

namespace davit::api {

inline constexpr std::string_view traffic_path = "/traffic";
// It carries a gateway's own token. An API server that passes a request on to a pod takes Authorization out.
inline constexpr std::string_view gateway_token_header = "X-Davit-Token";

struct Traffic {
  // By name. They are totals since the gateway started, but for inFlight, waiting and replicas.
  using Counts = std::map<std::string, std::uint64_t>;

  // By NAMESPACE/NAME, and by "ID TEAM".
  std::map<std::string, Counts> endpoints;
  std::map<std::string, Counts> keys;

  // Takes in what one gateway wrote.
  void add(std::string_view text);
  [[nodiscard]] Json json() const { return {{"endpoints", endpoints}, {"keys", keys}}; }
};

// On the Secrets in which gateways say where their reports can be had.
inline constexpr std::string_view gateway_label = "davit.dev/gateway";

// From the Secret in which a gateway registers.
struct GatewayAddress {
  // Both without a path.
  std::string admin_url;
  std::string inference_url;
  // Empty unless it is in a pod.
  std::string pod;
  std::string token;
};

GatewayAddress read_gateway_address(const Json& registration);

}  // namespace davit::api
