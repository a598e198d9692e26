// The statuses of GatewayClasses, Gateways and HTTPRoutes, with what other controllers have written left as it is.
#pragma once

#include "gateway_api/translation/translation.hpp"

namespace davit::controllers::gateway {

Json render_status(const gateway_api::GatewayClass& gateway_class, WallTime now);
// `addresses` are those of its Service, or say why it has none.
Json render_status(const gateway_api::TranslatedGateway& gateway, const Result<Strings>& addresses, WallTime now);
Json render_status(const gateway_api::TranslatedRoute& route, WallTime now);

}  // namespace davit::controllers::gateway
