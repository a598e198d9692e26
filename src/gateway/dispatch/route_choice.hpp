// Finds the rule of an HTTPRoute for a request that came to a Gateway's port, and applies its filters to the request.
#pragma once

#include "gateway/request/request.hpp"
#include "gateway/telemetry/request_record.hpp"
#include "gateway/upstream/gateway_routes.hpp"

namespace davit::gateway {

struct RouteChoice {
  std::shared_ptr<const gateway_api::Rule> rule;
  // These are the rule's.
  const gateway_api::Filters* filters = nullptr;
  // Null for a redirect.
  std::shared_ptr<const Destination> destination;
  // After any rewrite. For a redirect it is the whole URL.
  std::string path;
  // The Host that the back end is sent; empty for a replica's own.
  std::string host;

  [[nodiscard]] bool is_for_model() const { return destination && !destination->is_ordinary; }
  // For a head that ends with its empty line.
  void edit_response(std::string& head) const;
  // When the rule's timeouts end a request that began at `began`, and, if given, an attempt that begins now.
  [[nodiscard]] TimePoint deadline(TimePoint began, std::optional<TimePoint> attempt = {}) const;
};

// `head` is the request's, whose body has yet to be read. The record points into the rule, even if that refuses it.
HttpResult<RouteChoice> choose_route(const GatewayRoutes& routes, const GatewayPortPtr& port, const http::Head& head,
                                     Request& request, RequestRecord& record);

}  // namespace davit::gateway
