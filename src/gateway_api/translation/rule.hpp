// A rule of an HTTPRoute whose references have been looked up: what to do with a request that it matches.
#pragma once

#include "gateway_api/objects/http_route.hpp"

namespace davit::gateway_api {

struct BackendKey {
  Reference target;
  // The Service's; zero for a pool.
  std::uint16_t port = 0;

  auto operator<=>(const BackendKey&) const = default;
};

// One share of a rule's requests. It is redirected, refused or forwarded.
struct Action {
  std::uint32_t weight = 1;
  Filters filters;
  // Why its requests are refused; empty if they are not.
  std::string fault;
  // The place of its back end in the translation's list.
  size_t backend = 0;
};

struct Rule {
  // "namespace/name"
  std::string route;
  Timeouts timeouts;
  // At least one, and each has a weight.
  std::vector<Action> actions;

  // `draw` is any random number.
  [[nodiscard]] const Action& choose(std::uint64_t draw) const {
    std::uint64_t total = 0;
    for (const Action& action : actions) total += action.weight;
    auto chosen = actions.begin();
    for (draw %= total; draw >= chosen->weight; ++chosen) draw -= chosen->weight;
    return *chosen;
  }
};

}  // namespace davit::gateway_api
