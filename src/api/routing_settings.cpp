#include "api/routing_settings.hpp"

#include "api/annotations.hpp"

namespace davit::api {
namespace {

Result<Strings> read_fallbacks(std::string_view text) {
  constexpr size_t most = 8;
  Strings models;
  for (const std::string_view item : split(trim(text), ',')) {
    if (trim(item).empty() || models.size() == most || std::ranges::count(models, trim(item)) > 0) {
      return fail(Code::invalid, "{} holds \"{}\"", fallback_annotation, shorten(text, 80))
          .next_step("write up to {} different models' names, with commas between them", most);
    }
    models.emplace_back(trim(item));
  }
  return models;
}

}  // namespace

Result<RoutingSettings> read_routing_annotations(const Json& object) {
  RoutingSettings settings{.session_key = annotation_of(object, session_key_annotation)};
  settings.events_port = TRY(read_port_annotation(object, events_port_annotation, settings.events_port));
  settings.replay_port = TRY(read_port_annotation(object, replay_port_annotation, settings.replay_port));
  settings.shares_prefix_cache = TRY(read_bool_annotation(object, shared_cache_annotation, false));
  settings.trusts_kv_transfer = TRY(read_bool_annotation(object, kv_transfer_annotation, false));
  settings.fallback_models = TRY(read_fallbacks(annotation_of(object, fallback_annotation)));
  const auto prices = TokenPrices::parse(annotation_of(object, token_prices_annotation));
  if (!prices) return fail(prices.error()).within(token_prices_annotation);
  settings.token_prices = *prices;
  return settings;
}

}  // namespace davit::api
