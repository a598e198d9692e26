// A request whose back end is known, as the gateway and the picker both see it.
#pragma once

#include "gateway/auth/key_ring.hpp"
#include "gateway/dispatch/response_id.hpp"
#include "gateway/protocols/kv_transfer.hpp"
#include "gateway/request/body.hpp"
#include "gateway/settings.hpp"
#include "gateway/telemetry/telemetry.hpp"
#include "gateway/upstream/connection_pool.hpp"

namespace davit::gateway {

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

  [[nodiscard]] const ApiKey* key() const { return caller != nullptr ? &caller->key : nullptr; }
};

}  // namespace davit::gateway
