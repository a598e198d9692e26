// Decides where a request goes. Only inference routes are forwarded, never an engine's own.
#pragma once

#include "gateway/request/body.hpp"
#include "gateway/request/request.hpp"
#include "gateway/upstream/route_table.hpp"

namespace davit::gateway {

// What a request's path asks for.
struct RouteMatch {
  enum class Action : std::uint8_t { forward, realtime, list_models, describe_model, describe_usage, control };

  Action action = Action::forward;
  // Null when the body's model decides.
  const Backend* backend = nullptr;
  // The engine's path, or else the model to describe.
  std::string_view path;
  // The part of that path that is a stored response's id; empty if it has none.
  std::string_view response_id;

  [[nodiscard]] bool is_for_engine() const { return action == Action::forward || action == Action::realtime; }
};

// `key` is null for a caller without one. What a key is not granted looks as if it did not exist.
HttpResult<RouteMatch> match_route(const Request& request, const RouteTable& table, const ApiKey* key);
// For a request that an HTTPRoute has led to `backend`, and given `path`.
HttpResult<RouteMatch> match_route(const Request& request, std::string_view path, const Backend& backend,
                                   const RouteTable& table, const ApiKey* key);
HttpResult<const Backend*> find_backend(const RouteMatch& match, const ParsedBody& body, const RouteTable& table,
                                        const ApiKey* key);
// Whether it is one that any engine may be sent.
bool is_inference_path(std::string_view path);
bool may_use(const ApiKey* key, const Backend& backend, std::string_view model);
// Whether the key is granted any of the back end's models.
bool may_address(const ApiKey* key, const Backend& backend, const RouteTable& table);
// Null if the key has none.
const Backend* backend_for_model(std::string_view model, const RouteTable& table, const ApiKey* key);
std::unexpected<LocalReply> unknown_model(std::string_view model, const RouteTable& table, const ApiKey* key);

}  // namespace davit::gateway
