#include "api/routing_settings.hpp"

#include "api/annotations.hpp"

namespace davit::api {

Result<RoutingSettings> read_routing_annotations(const Json& object) {
  RoutingSettings settings{.session_key = annotation_of(object, session_key_annotation)};
  settings.events_port = TRY(read_port_annotation(object, events_port_annotation, settings.events_port));
  settings.replay_port = TRY(read_port_annotation(object, replay_port_annotation, settings.replay_port));
  settings.shares_prefix_cache = TRY(read_bool_annotation(object, shared_cache_annotation, false));
  settings.trusts_kv_transfer = TRY(read_bool_annotation(object, kv_transfer_annotation, false));
  return settings;
}

}  // namespace davit::api
