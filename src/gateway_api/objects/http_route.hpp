// An HTTPRoute, with all that can be checked and compiled without looking at another object.
#pragma once

#include "gateway_api/objects/filters.hpp"
#include "gateway_api/objects/match.hpp"
#include "gateway_api/objects/reference.hpp"

namespace davit::gateway_api {

struct ParentReference {
  Reference gateway;
  // Empty and zero for any listener.
  std::string section;
  std::uint16_t port = 0;
  // As it was written, for the status.
  Json json;
};

struct BackendReference {
  Reference target;
  std::uint16_t port = 0;
  std::uint32_t weight = 1;
  // With the rule's.
  Filters filters;
};

// Zero for none.
struct Timeouts {
  Duration request{};
  Duration backend_request{};
};

struct RuleSpec {
  std::vector<Match> matches;
  Filters filters;
  std::vector<BackendReference> backends;
  Timeouts timeouts;
  // What it asks for that Davit cannot do; empty if there is nothing.
  std::string fault;
};

struct HttpRoute {
  api::ObjectMeta metadata;
  std::vector<ParentReference> parents;
  // Patterns, as in http/host_names.hpp. There is at least one.
  Strings hostnames;
  std::vector<RuleSpec> rules;
  Json status;

  static HttpRoute read(const Json& object);
};

}  // namespace davit::gateway_api
