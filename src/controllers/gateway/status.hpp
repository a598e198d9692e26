// The statuses of GatewayClasses, Gateways and HTTPRoutes, with what other controllers have written left as it is.
#pragma once

#include "gateway_api/translation/translation.hpp"

namespace davit::controllers::gateway {

struct ObservedService {
  Strings addresses;
  // Why it cannot be brought up to date; empty if it can.
  std::string fault;
};

Json render_status(const gateway_api::GatewayClass& gateway_class, WallTime now);
Json render_status(const gateway_api::TranslatedGateway& gateway, const ObservedService& service, WallTime now);
Json render_status(const gateway_api::TranslatedRoute& route, WallTime now);

}  // namespace davit::controllers::gateway
