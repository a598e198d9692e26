#include "controllers/gateway/status.hpp"

#include "http/address.hpp"

namespace davit::controllers::gateway {
namespace {

// By the names of the conformance suite, in the order that the API asks for.
constexpr std::array supported_features{
    "Gateway",
    "GatewayHTTPListenerIsolation",
    "GatewayHTTPSListenerDetectMisdirectedRequests",
    "GatewayPort8080",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteSchemeRedirect",
    "ReferenceGrant",
};

Condition programmed(const gateway_api::TranslatedGateway& gateway, const ObservedService& service) {
  if (!gateway.accepted.holds) return {"Programmed", false, "Invalid", gateway.accepted.message};
  if (!service.fault.empty()) return {"Programmed", false, "NoResources", service.fault};
  if (service.addresses.empty()) return {"Programmed", false, "AddressNotAssigned", "its Service has no address yet"};
  return {"Programmed", true, "Programmed", "Davit's gateways serve it"};
}

Condition programmed(const gateway_api::ListenerStatus& listener, const Condition& of_gateway) {
  if (!listener.can_serve) return {"Programmed", false, "Invalid", "see its other conditions, and the Gateway's"};
  if (!of_gateway.holds) return {"Programmed", false, "Pending", of_gateway.message};
  return of_gateway;
}

Json render_addresses(const Strings& addresses) {
  Json list = Json::array();
  for (const std::string& address : addresses) {
    list.push_back({{"type", http::is_ip_address(address) ? "IPAddress" : "Hostname"}, {"value", address}});
  }
  return list;
}

}  // namespace

Json render_status(const gateway_api::GatewayClass& gateway_class, WallTime now) {
  Json status = members_at(gateway_class.status);
  api::merge_conditions({class_acceptance(gateway_class)}, gateway_class.metadata.generation, status, now);
  Json& features = status["supportedFeatures"] = Json::array();
  for (const char* name : supported_features) features.push_back({{"name", name}});
  return status;
}

Json render_status(const gateway_api::TranslatedGateway& gateway, const ObservedService& service, WallTime now) {
  const gateway_api::Gateway& object = *gateway.object;
  const Condition is_programmed = programmed(gateway, service);
  Json status = members_at(object.status);
  api::merge_conditions({gateway.accepted, is_programmed}, object.metadata.generation, status, now);
  status["addresses"] = render_addresses(service.addresses);
  Json& listeners = status["listeners"] = Json::array();
  for (size_t i = 0; i < object.listeners.size(); ++i) {
    const gateway_api::ListenerStatus& listener = gateway.listeners[i];
    Json entry = members_at(find_item(list_at(object.status, "listeners"), "name", object.listeners[i].name));
    entry["name"] = object.listeners[i].name;
    entry["attachedRoutes"] = listener.attached_routes;
    Json& kinds = entry["supportedKinds"] = Json::array();
    if (listener.admits_http_routes) kinds.push_back({{"group", gateway_api::api_group}, {"kind", "HTTPRoute"}});
    api::merge_conditions(
        {listener.accepted, programmed(listener, is_programmed), listener.resolved_refs, listener.conflicted},
        object.metadata.generation, entry, now);
    listeners.push_back(std::move(entry));
  }
  return status;
}

// Entries keep their places, or two controllers would go on reordering them.
Json render_status(const gateway_api::TranslatedRoute& route, WallTime now) {
  Json::array_t entries = list_at(route.object->status, "parents");
  const auto is_for = [](const Json& entry, const gateway_api::ParentStatus& status) {
    return is_own_parent(entry) && at(entry, "parentRef") == status.parent->json;
  };
  std::erase_if(entries, [&](const Json& entry) {
    return is_own_parent(entry) && std::ranges::none_of(route.parents, std::bind_front(is_for, std::cref(entry)));
  });
  for (const gateway_api::ParentStatus& status : route.parents) {
    auto entry = std::ranges::find_if(entries, [&](const Json& each) { return is_for(each, status); });
    if (entry == entries.end()) {
      entry = entries.insert(entry, Json{{"parentRef", status.parent->json}, {"controllerName", own_controller_name}});
    }
    api::merge_conditions(status.conditions, route.object->metadata.generation, *entry, now);
    // PartiallyInvalid must be absent while it does not hold.
    std::erase_if((*entry)["conditions"].get_ref<Json::array_t&>(), [&](const Json& condition) {
      const std::string& type = text_at(condition, "type");
      return type == "PartiallyInvalid" && std::ranges::count(status.conditions, type, &Condition::type) == 0;
    });
  }
  if (entries == list_at(route.object->status, "parents")) return route.object->status;
  return {{"parents", entries}};
}

}  // namespace davit::controllers::gateway
