// Decides where a request goes. Only inference routes are forwarded, never an engine's own.
#pragma once

#include "gateway/body.hpp"
#include "gateway/request.hpp"
#include "gateway/shared.hpp"

namespace davit::gateway {

// What a request's path asks for.
struct Target {
  enum class Action : std::uint8_t { forward, list_models, describe_model, control };

  Action action = Action::forward;
  // Null when the body's model decides.
  const Route* route = nullptr;
  // The engine's path, or else the model to describe.
  std::string_view path;
  // The part of that path that is a stored response's id; empty if it has none.
  std::string_view response_id;
};

// `key` is null for a caller without one. What a key is not granted looks as if it did not exist.
Verdict<Target> find_target(const Request& request, const Directory& directory, const ApiKey* key);
Verdict<const Route*> find_route(const Target& target, const BodyFacts& body, const Directory& directory,
                                 const ApiKey* key);
bool may_use(const ApiKey* key, const Route& route, std::string_view model);
// Whether the key is granted any of the route's models.
bool may_address(const ApiKey* key, const Route& route, const Directory& directory);
// Null if the key has none.
const Route* route_for_model(std::string_view model, const Directory& directory, const ApiKey* key);
std::unexpected<Refusal> unknown_model(std::string_view model, const Directory& directory, const ApiKey* key);

}  // namespace davit::gateway
