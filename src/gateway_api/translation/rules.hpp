// Looks up the back ends of a route's rules. One that cannot be used keeps its share of requests, which are refused.
#pragma once

#include "gateway_api/translation/objects.hpp"
#include "gateway_api/translation/rule.hpp"

namespace davit::gateway_api {

// Numbers back ends in the order in which they are first met.
using BackendNumbers = std::map<BackendKey, size_t>;

struct ResolvedRules {
  // In the order of the route's.
  std::vector<std::shared_ptr<const Rule>> rules;
  Condition resolved_refs;
  std::set<Reference> pools;
};

ResolvedRules resolve_rules(const HttpRoute& route, const Objects& objects, BackendNumbers& numbers);

}  // namespace davit::gateway_api
