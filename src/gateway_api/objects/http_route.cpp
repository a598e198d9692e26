#include "gateway_api/objects/http_route.hpp"

namespace davit::gateway_api {
namespace {

Result<> read_action(const Json& json, const std::string& ns, RuleSpec& rule) {
  for (const char* field : {"retry", "sessionPersistence"}) {
    if (json.contains(field)) return fail(Code::invalid, "Davit has no {}", field);
  }
  rule.timeouts = {TRY(parse_duration(text_at_or(json, "timeouts.request", "0"))),
                   TRY(parse_duration(text_at_or(json, "timeouts.backendRequest", "0")))};
  TRY(rule.filters.add(list_at(json, "filters")));
  for (const Json& backend : list_at(json, "backendRefs")) {
    rule.backends.push_back({.target = Reference::read(backend, {.kind = "Service", .key = {ns}}),
                             .port = static_cast<std::uint16_t>(integer_at(backend, "port")),
                             .weight = static_cast<std::uint32_t>(integer_at(backend, "weight", 1)),
                             .filters = rule.filters});
    TRY(rule.backends.back().filters.add(list_at(backend, "filters")));
  }
  return {};
}

// A rule with a fault keeps its matches, so that its requests are refused and not left to a looser rule.
RuleSpec read_rule(const Json& json, const std::string& ns) {
  RuleSpec rule;
  if (const Result<> read = read_action(json, ns, rule); !read) rule.fault = read.error().text();
  if (list_at(json, "matches").empty()) rule.matches.emplace_back();
  for (const Json& written : list_at(json, "matches")) {
    if (Result<Match> match = Match::read(written)) {
      rule.matches.push_back(std::move(*match));
    } else {
      rule.fault = match.error().text();
    }
  }
  return rule;
}

}  // namespace

HttpRoute HttpRoute::read(const Json& object) {
  HttpRoute route{.metadata = api::ObjectMeta::read(object),
                  .hostnames = strings_at(object, "spec.hostnames"),
                  .status = at(object, "status")};
  if (route.hostnames.empty()) route.hostnames = {""};
  const std::string& ns = route.metadata.key.ns;
  for (const Json& parent : list_at(object, "spec.parentRefs")) {
    route.parents.push_back({.gateway = Reference::read(parent, {std::string(api_group), "Gateway", {ns}}),
                             .section = text_at(parent, "sectionName"),
                             .port = static_cast<std::uint16_t>(integer_at(parent, "port")),
                             .json = parent});
  }
  for (const Json& rule : list_at(object, "spec.rules")) route.rules.push_back(read_rule(rule, ns));
  return route;
}

}  // namespace davit::gateway_api
