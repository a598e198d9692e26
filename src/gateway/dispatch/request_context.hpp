// A request whose back end is known, as the gateway and the picker both see it.
#pragma once

#include "gateway/auth/key_ring.hpp"
#include "gateway/dispatch/response_id.hpp"
#include "gateway/dispatch/route_choice.hpp"
#include "gateway/protocols/kv_transfer.hpp"
#include "gateway/request/body.hpp"
#include "gateway/settings.hpp"
#include "gateway/telemetry/telemetry.hpp"
#include "gateway/upstream/upstream_call.hpp"

namespace davit::gateway {

class PickerCall;

// What the requests of one event loop work with.
struct DispatchContext {
  const Settings& settings;
  Telemetry& telemetry;
  ConnectionPool& connections;
};

struct RequestContext {
  Request& request;
  RequestRecord& record;
  // Valid until the caller has been sent part of the response. So are the views in `parsed`.
  std::string_view body;
  const ParsedBody& parsed;
  // The engine's path.
  std::string_view path;
  // Null for one without a key.
  const Caller* caller = nullptr;
  // The stored response that it asks about or continues; null if there is none.
  const StoredResponse* stored = nullptr;
  // Null unless this attempt is one half of a split request.
  const Handoff* handoff = nullptr;
  // Null unless it came through an HTTPRoute, and unless that leads to a pool with a picker of its own.
  const RouteChoice* route = nullptr;
  PickerCall* picker = nullptr;

  [[nodiscard]] const ApiKey* key() const { return caller != nullptr ? &caller->key : nullptr; }
  [[nodiscard]] UpstreamRequest to_upstream(EditedBody edited) const {
    return {.method = request.method,
            .path = path,
            .query = request.query(),
            .host = route != nullptr ? route->host : std::string_view(),
            .forwarded_fields = request.fields,
            .id = request.id,
            .body = std::move(edited)};
  }
  // Starts the route's timeout for a call to a back end, which ends the request as if its caller had left.
  void start_attempt(http::Channel& client) const {
    if (route == nullptr || route->rule->timeouts.backend_request == 0s || client.has_expired()) return;
    client.expire_at(route->deadline(request.began, Clock::now()));
  }
  // Stops it after a failure, since the next attempt may have to wait in a queue.
  void end_attempt(http::Channel& client) const {
    if (route != nullptr && !client.has_expired()) client.expire_at(route->deadline(request.began));
  }
};

}  // namespace davit::gateway
