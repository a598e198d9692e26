#include "api/routing_settings.hpp"

namespace davit::api {
namespace {

Result<bool> read_switch(const Json& object, std::string_view annotation) {
  const std::string& text = annotation_of(object, annotation);
  if (text.empty() || text == "true" || text == "false") return text == "true";
  return fail(Code::invalid, "{} holds \"{}\"", annotation, shorten(text, 80)).next_step(R"(write "true" or "false")");
}

}  // namespace

Result<RoutingSettings> read_routing_annotations(const Json& object) {
  RoutingSettings settings{.session_key = annotation_of(object, session_key_annotation)};
  settings.events_port = TRY(read_port_annotation(object, events_port_annotation, settings.events_port));
  settings.replay_port = TRY(read_port_annotation(object, replay_port_annotation, settings.replay_port));
  settings.shares_prefix_cache = TRY(read_switch(object, shared_cache_annotation));
  settings.trusts_kv_transfer = TRY(read_switch(object, kv_transfer_annotation));
  return settings;
}

Result<std::uint16_t> read_port_annotation(const Json& object, std::string_view annotation, std::uint16_t fallback) {
  const std::string& text = annotation_of(object, annotation);
  if (text.empty()) return fallback;
  if (const auto port = parse_number<std::uint16_t>(trim(text))) return *port;
  return fail(Code::invalid, "{} holds \"{}\"", annotation, shorten(text, 80)).next_step("write a port's number");
}

}  // namespace davit::api
