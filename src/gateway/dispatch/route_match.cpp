#include "gateway/dispatch/route_match.hpp"

#include <algorithm>

#include "gateway/dispatch/response_id.hpp"

namespace davit::gateway {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view models_path = "/v1/models";
constexpr std::string_view realtime_path = "/v1/realtime";
constexpr std::string_view usage_path = "/v1/usage";
constexpr std::array inference_paths{"/v1/chat/completions"sv,
                                     "/v1/completions"sv,
                                     "/v1/embeddings"sv,
                                     "/v1/responses"sv,
                                     "/v1/messages"sv,
                                     "/v1/messages/count_tokens"sv,
                                     "/v1/audio/speech"sv,
                                     "/v1/audio/transcriptions"sv,
                                     "/v1/audio/translations"sv,
                                     "/v1/images/edits"sv,
                                     "/v1/images/generations"sv,
                                     "/v1/moderations"sv,
                                     "/v1/rerank"sv,
                                     "/v2/rerank"sv,
                                     "/rerank"sv,
                                     "/v1/score"sv,
                                     "/score"sv,
                                     "/classify"sv,
                                     "/pooling"sv,
                                     "/tokenize"sv,
                                     "/detokenize"sv};

// A stored response can be read, deleted or cancelled, and its input listed.
HttpResult<RouteMatch> find_response_call(const Request& request, RouteMatch match) {
  const auto [id, action] = cut(match.path.substr(responses_path.size() + 1), '/');
  const bool is_allowed = action == "cancel"        ? request.method == "POST"
                          : request.method == "GET" ? action.empty() || action == "input_items"
                                                    : action.empty() && request.method == "DELETE";
  if (id.empty() || !is_allowed) {
    return refuse(404, "unknown_route", "{} {} is not a route of stored responses", shorten(request.method, 20),
                  shorten(request.path(), 200));
  }
  match.response_id = id;
  return match;
}

// "/endpoints/NAME/invocations", or "/namespaces/NS/KIND/NAME/PATH" for endpoints and pools. With any other path,
// only the host can name one.
HttpResult<RouteMatch> find_endpoint(const Request& request, const RouteTable& table, const ApiKey* key) {
  const std::string_view path = request.path();
  const auto usable = [&](const auto& backends, const auto& name) -> HttpResult<const Backend*> {
    if (const auto found = backends.find(name); found != backends.end() && may_address(key, found->second, table)) {
      return &found->second;
    }
    return refuse(404, "endpoint_not_found", "there is no endpoint or pool at {}", shorten(path, 200));
  };
  if (!path.starts_with("/endpoints/") && !path.starts_with("/namespaces/")) {
    const std::string domain = table.by_domain.empty() ? "" : lowercase(cut(request.host, ':').first);
    if (!table.by_domain.contains(domain)) return RouteMatch{.path = path};
    return RouteMatch{.backend = TRY(usable(table.by_domain, domain)), .path = path};
  }
  const std::vector<std::string_view> parts = split(path, '/');
  if (parts.size() == 4 && parts[1] == "endpoints" &&
      (parts[3] == "invocations" || request.dialect == Dialect::sagemaker_stream)) {
    const Backend* backend = TRY(usable(table.by_endpoint_name, parts[2]));
    if (const auto variant = request.field("x-amzn-sagemaker-target-variant");
        !variant.empty() && variant != api::only_variant) {
      return refuse(400, "variant_not_found", "an endpoint has only the variant {}", api::only_variant);
    }
    return RouteMatch{.backend = backend, .path = backend->endpoint->invocation_path};
  }
  if (parts.size() < 6 || parts[1] != "namespaces" || (parts[3] != "endpoints" && parts[3] != "pools")) {
    return RouteMatch{.path = path};
  }
  const auto& backends = parts[3] == "pools" ? table.by_pool_key : table.by_endpoint_key;
  const Backend* backend = TRY(usable(backends, ObjectKey{std::string(parts[2]), std::string(parts[4])}));
  return RouteMatch{.backend = backend, .path = {parts[4].end(), path.end()}};
}

HttpResult<RouteMatch> match_path(const Request& request, RouteMatch match, const RouteTable& table) {
  if (match.path == realtime_path) {
    match.action = RouteMatch::Action::realtime;
    if (request.wants_websocket) return match;
    return refuse(426, "upgrade_required", "{} takes a WebSocket, over HTTP/1.1", realtime_path);
  }
  if (match.path.starts_with("/v1/responses/")) return find_response_call(request, match);
  const Backend* known = table.static_backend ? &*table.static_backend : match.backend;
  const bool is_inference =
      is_inference_path(match.path) || (known != nullptr && match.path == known->endpoint->invocation_path);
  const bool names_a_model = match.path.starts_with("/v1/models/");
  if (!is_inference && match.path != models_path && match.path != usage_path && !names_a_model) {
    return refuse(404, "unknown_route", "{} is not an inference route; try /v1/chat/completions",
                  shorten(request.path(), 200));
  }
  if (const std::string_view method = is_inference ? "POST" : "GET"; request.method != method) {
    return refuse(405, "method_not_allowed", "{} takes {}", shorten(request.path(), 200), method);
  }
  if (is_inference) return match;
  if (match.path == usage_path) return RouteMatch{.action = RouteMatch::Action::describe_usage};
  match.action = names_a_model ? RouteMatch::Action::describe_model : RouteMatch::Action::list_models;
  if (names_a_model) match.path.remove_prefix(models_path.size() + 1);
  return match;
}

}  // namespace

bool is_inference_path(std::string_view path) {
  return std::ranges::find(inference_paths, path) != inference_paths.end();
}

bool may_use(const ApiKey* key, const Backend& backend, std::string_view model) {
  return key == nullptr || key->grants(backend.endpoint->key.ns, model);
}

// Which of a pool's models is wanted is known only from the body.
bool may_address(const ApiKey* key, const Backend& backend, const RouteTable& table) {
  const api::Endpoint& endpoint = *backend.endpoint;
  if (key == nullptr || !key->grants_namespace(endpoint.key.ns)) return key == nullptr;
  return endpoint.model.empty() || key->models.empty() ||
         std::ranges::any_of(key->models, [&](const std::string& model) { return table.serves(*backend.pool, model); });
}

const Backend* backend_for_model(std::string_view model, const RouteTable& table, const ApiKey* key) {
  const auto found = table.by_model.find(model);
  if (found == table.by_model.end()) return nullptr;
  const auto backend =
      std::ranges::find_if(found->second, [&](const Backend& candidate) { return may_use(key, candidate, model); });
  return backend == found->second.end() ? nullptr : &*backend;
}

std::unexpected<LocalReply> unknown_model(std::string_view model, const RouteTable& table, const ApiKey* key) {
  Strings visible;
  for (const auto& [name, backends] : table.by_model) {
    if (backend_for_model(name, table, key) != nullptr) visible.push_back(name);
  }
  const std::string shown = shorten(model, 100);
  const std::string guess = did_you_mean(shown, visible);
  return refuse(404, "model_not_found", "there is no model \"{}\"{}; {}", shown, key == nullptr ? "" : " for this key",
                guess.empty() ? "GET /v1/models lists those there are" : guess);
}

HttpResult<RouteMatch> match_route(const Request& request, const RouteTable& table, const ApiKey* key) {
  if (request.dialect == Dialect::sagemaker_control) return RouteMatch{.action = RouteMatch::Action::control};
  return match_path(request, TRY(find_endpoint(request, table, key)), table);
}

HttpResult<RouteMatch> match_route(const Request& request, std::string_view path, const Backend& backend,
                                   const RouteTable& table, const ApiKey* key) {
  if (may_address(key, backend, table)) return match_path(request, {.backend = &backend, .path = path}, table);
  return refuse(404, "endpoint_not_found", "there is no endpoint or pool for this key at {}",
                shorten(request.path(), 200));
}

HttpResult<const Backend*> find_backend(const RouteMatch& match, const ParsedBody& body, const RouteTable& table,
                                        const ApiKey* key) {
  if (match.backend != nullptr) {
    if (!match.backend->endpoint->model.empty() || may_use(key, *match.backend, body.model)) return match.backend;
    return unknown_model(body.model, table, key);
  }
  if (table.static_backend && (key == nullptr || key->grants("", body.model))) {
    return &*table.static_backend;
  }
  if (!body.fault.empty()) return refuse(400, "invalid_json", "the body names no model, because {}", body.fault);
  if (body.model.empty()) {
    return refuse(400, "missing_model", "the body has no \"model\"; GET /v1/models lists the names");
  }
  if (const Backend* backend = backend_for_model(body.model, table, key)) return backend;
  return unknown_model(body.model, table, key);
}

}  // namespace davit::gateway
