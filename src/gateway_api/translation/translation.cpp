#include "gateway_api/translation/translation.hpp"

#include "gateway_api/translation/listeners.hpp"
#include "gateway_api/translation/rules.hpp"
#include "http/host_names.hpp"

namespace davit::gateway_api {
namespace {

// All tenants share the gateways' ports and memory. A namespace's oldest objects have its part.
constexpr size_t max_ports_of_namespace = 256;
constexpr size_t max_matches_of_namespace = 50'000;

// How much of such a limit each namespace has used.
class Quota {
 public:
  explicit Quota(size_t limit) : limit_(limit) {}

  bool take(const std::string& ns, size_t count) {
    size_t& used = used_[ns];
    const bool fits = used + count <= limit_;
    if (fits) used += count;
    return fits;
  }

 private:
  size_t limit_;
  std::map<std::string, size_t> used_;
};

// A Gateway, and the place of one of its listeners.
using Attachment = std::pair<TranslatedGateway*, size_t>;

bool admits(const ListenerSpec& listener, const Gateway& gateway, const std::string& ns, const Objects& objects) {
  if (listener.is_for_own_namespace) return ns == gateway.metadata.key.ns;
  if (!listener.namespaces) return false;
  const auto labels = objects.namespace_labels.find(ns);
  return listener.namespaces->empty() ||
         (labels != objects.namespace_labels.end() && listener.namespaces->matches(labels->second));
}

std::set<std::string> shared_hostnames(const ListenerSpec& listener, const HttpRoute& route) {
  std::set<std::string> shared;
  for (const std::string& hostname : route.hostnames) {
    if (http::covers(listener.hostname, hostname)) shared.insert(hostname);
    if (http::covers(hostname, listener.hostname)) shared.insert(listener.hostname);
  }
  return shared;
}

// Adds to `attachments` the listeners that `parent` names and that take the route.
Condition attach(const HttpRoute& route, const ParentReference& parent, TranslatedGateway& translated,
                 const Objects& objects, std::set<Attachment>& attachments) {
  const Gateway& gateway = *translated.object;
  bool names_any = false;
  bool is_admitted = false;
  bool is_attached = false;
  for (size_t i = 0; i < gateway.listeners.size(); ++i) {
    const ListenerSpec& listener = gateway.listeners[i];
    if (!parent.section.empty() && parent.section != listener.name) continue;
    if (parent.port != 0 && parent.port != listener.port) continue;
    names_any = true;
    if (!translated.listeners[i].admits_http_routes || !admits(listener, gateway, route.metadata.key.ns, objects)) {
      continue;
    }
    is_admitted = true;
    if (shared_hostnames(listener, route).empty()) continue;
    is_attached = true;
    attachments.emplace(&translated, i);
  }
  if (!names_any) return {"Accepted", false, "NoMatchingParent", "the Gateway has no listener of this name and port"};
  if (!is_admitted) {
    return {"Accepted", false, "NotAllowedByListeners",
            "no listener's allowedRoutes admits HTTPRoutes of this namespace"};
  }
  if (!is_attached) {
    return {"Accepted", false, "NoMatchingListenerHostname", "no listener has any of the route's host names"};
  }
  return {"Accepted", true, "Accepted", "Davit serves this route"};
}

Strings describe_faults(const HttpRoute& route) {
  Strings faults;
  for (size_t i = 0; i < route.rules.size(); ++i) {
    if (!route.rules[i].fault.empty()) faults.push_back(fmt::format("spec.rules[{}]: {}", i, route.rules[i].fault));
  }
  return faults;
}

// Each counts once for every listener and host name that it is served on.
size_t count_matches(const HttpRoute& route, const std::set<Attachment>& attachments) {
  size_t hostnames = 0;
  for (const auto& [gateway, place] : attachments) {
    hostnames += shared_hostnames(gateway->object->listeners[place], route).size();
  }
  size_t matches = 0;
  for (const RuleSpec& rule : route.rules) matches += rule.matches.size();
  return hostnames * matches;
}

void add_rules(const std::shared_ptr<const HttpRoute>& route, const ResolvedRules& resolved,
               const ListenerSpec& listener, RouteIndex& index) {
  for (const std::string& hostname : shared_hostnames(listener, *route)) {
    for (size_t i = 0; i < route->rules.size(); ++i) {
      for (const Match& match : route->rules[i].matches) index.add(hostname, {route, &match}, resolved.rules[i]);
    }
  }
}

TranslatedRoute translate_route(const std::shared_ptr<const HttpRoute>& route, const Objects& objects,
                                BackendNumbers& numbers, Quota& matches, Translation& translation) {
  TranslatedRoute translated{route};
  std::set<Attachment> attachments;
  for (const ParentReference& parent : route->parents) {
    const auto gateway = translation.gateways.find(parent.gateway.key);
    if (parent.gateway.group != api_group || parent.gateway.kind != "Gateway") continue;
    if (gateway == translation.gateways.end()) continue;
    translated.parents.push_back({&parent, {attach(*route, parent, gateway->second, objects, attachments)}});
  }
  if (translated.parents.empty()) return translated;

  const ResolvedRules resolved = resolve_rules(*route, objects, numbers);
  const Strings faults = describe_faults(*route);
  const bool is_usable = faults.empty() || faults.size() < route->rules.size();
  const bool fits = matches.take(route->metadata.key.ns, count_matches(*route, attachments));
  if (!fits) attachments.clear();
  for (ParentStatus& status : translated.parents) {
    Condition& accepted = status.conditions.front();
    if (accepted.holds && !fits) {
      accepted = {"Accepted", false, "TooManyMatches",
                  fmt::format("a namespace's routes may have {} matches, each counted for every listener and host name",
                              max_matches_of_namespace)};
    }
    if (accepted.holds && !is_usable) accepted = {"Accepted", false, "UnsupportedValue", join(faults, "; ")};
    if (accepted.holds && !faults.empty()) {
      status.conditions.push_back({"PartiallyInvalid", true, "UnsupportedValue", "Dropped Rule " + join(faults, "; ")});
    }
    status.conditions.push_back(resolved.resolved_refs);
  }
  for (const auto& [gateway, place] : attachments) {
    const ListenerSpec& listener = gateway->object->listeners[place];
    ListenerStatus& status = gateway->listeners[place];
    status.attached_routes += is_usable ? 1 : 0;
    for (const Reference& pool : resolved.pools) translation.pool_parents[pool].insert(gateway->object->metadata.key);
    if (!status.can_serve) continue;
    add_rules(route, resolved, listener, gateway->ports.at(listener.port).listeners.at(listener.hostname).routes);
  }
  return translated;
}

}  // namespace

Translation translate(const Objects& objects) {
  Translation translation;
  Quota ports(max_ports_of_namespace);
  for (const auto& gateway : objects.gateways) {
    if (objects.own_class_of(*gateway) == nullptr) continue;
    TranslatedGateway& translated = translation.gateways[gateway->metadata.key] = translate_gateway(gateway, objects);
    if (ports.take(gateway->metadata.key.ns, translated.ports.size())) continue;
    translated.refuse({"Accepted", false, "TooManyPorts",
                       fmt::format("a namespace's Gateways may have {} ports together", max_ports_of_namespace)});
  }
  BackendNumbers numbers;
  Quota matches(max_matches_of_namespace);
  for (const auto& route : objects.routes) {
    translation.routes.push_back(translate_route(route, objects, numbers, matches, translation));
  }
  translation.backends.resize(numbers.size());
  for (const auto& [key, number] : numbers) translation.backends[number] = key;
  return translation;
}

}  // namespace davit::gateway_api
