#include "gateway/routes.hpp"

#include <algorithm>

#include "gateway/response_id.hpp"

namespace davit::gateway {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view models_path = "/v1/models";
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
Verdict<Target> find_response_call(const Request& request, Target target) {
  const auto [id, action] = cut(target.path.substr(responses_path.size() + 1), '/');
  const bool is_allowed = action == "cancel"        ? request.method == "POST"
                          : request.method == "GET" ? action.empty() || action == "input_items"
                                                    : action.empty() && request.method == "DELETE";
  if (id.empty() || !is_allowed) {
    return refuse(404, "unknown_route", "{} {} is not a route of stored responses", shorten(request.method, 20),
                  shorten(request.path(), 200));
  }
  target.response_id = id;
  return target;
}

// "/endpoints/NAME/invocations", or "/namespaces/NS/KIND/NAME/PATH" for endpoints and pools. With any other path,
// only the host can name one.
Verdict<Target> find_endpoint(const Request& request, const Directory& directory, const ApiKey* key) {
  const std::string_view path = request.path();
  const auto usable = [&](const auto& routes, const auto& name) -> Verdict<const Route*> {
    if (const auto found = routes.find(name); found != routes.end() && may_address(key, found->second, directory)) {
      return &found->second;
    }
    return refuse(404, "endpoint_not_found", "there is no endpoint or pool at {}", shorten(path, 200));
  };
  if (!path.starts_with("/endpoints/") && !path.starts_with("/namespaces/")) {
    const std::string domain = directory.by_domain.empty() ? "" : lowercase(cut(request.host, ':').first);
    if (!directory.by_domain.contains(domain)) return Target{.path = path};
    return Target{.route = TRY(usable(directory.by_domain, domain)), .path = path};
  }
  const std::vector<std::string_view> parts = split(path, '/');
  if (parts.size() == 4 && parts[1] == "endpoints" &&
      (parts[3] == "invocations" || request.dialect == Dialect::stream)) {
    const Route* route = TRY(usable(directory.by_endpoint_name, parts[2]));
    if (const auto variant = request.field("x-amzn-sagemaker-target-variant");
        !variant.empty() && variant != api::only_variant) {
      return refuse(400, "variant_not_found", "an endpoint has only the variant {}", api::only_variant);
    }
    return Target{.route = route, .path = route->endpoint->invocation_path};
  }
  if (parts.size() < 6 || parts[1] != "namespaces" || (parts[3] != "endpoints" && parts[3] != "pools")) {
    return Target{.path = path};
  }
  const auto& routes = parts[3] == "pools" ? directory.by_pool_key : directory.by_key;
  const Route* route = TRY(usable(routes, ObjectKey{std::string(parts[2]), std::string(parts[4])}));
  return Target{.route = route, .path = {parts[4].end(), path.end()}};
}

}  // namespace

bool may_use(const ApiKey* key, const Route& route, std::string_view model) {
  return key == nullptr || key->grants(route.endpoint->key.ns, model);
}

// Which of a pool's models is wanted is known only from the body.
bool may_address(const ApiKey* key, const Route& route, const Directory& directory) {
  const api::Endpoint& endpoint = *route.endpoint;
  if (key == nullptr || !key->grants_namespace(endpoint.key.ns)) return key == nullptr;
  return endpoint.model.empty() || key->models.empty() ||
         std::ranges::any_of(key->models,
                             [&](const std::string& model) { return directory.serves(*route.pool, model); });
}

const Route* route_for_model(std::string_view model, const Directory& directory, const ApiKey* key) {
  const auto found = directory.by_model.find(model);
  if (found == directory.by_model.end()) return nullptr;
  const auto route =
      std::ranges::find_if(found->second, [&](const Route& candidate) { return may_use(key, candidate, model); });
  return route == found->second.end() ? nullptr : &*route;
}

std::unexpected<Refusal> unknown_model(std::string_view model, const Directory& directory, const ApiKey* key) {
  Strings visible;
  for (const auto& [name, routes] : directory.by_model) {
    if (route_for_model(name, directory, key) != nullptr) visible.push_back(name);
  }
  const std::string shown = shorten(model, 100);
  const std::string guess = did_you_mean(shown, visible);
  return refuse(404, "model_not_found", "there is no model \"{}\"{}; {}", shown, key == nullptr ? "" : " for this key",
                guess.empty() ? "GET /v1/models lists those there are" : guess);
}

Verdict<Target> find_target(const Request& request, const Directory& directory, const ApiKey* key) {
  if (request.dialect == Dialect::control) return Target{.action = Target::Action::control};
  Target target = TRY(find_endpoint(request, directory, key));
  if (target.path.starts_with("/v1/responses/")) return find_response_call(request, target);
  const Route* known = directory.fixed ? &*directory.fixed : target.route;
  const bool is_inference = std::ranges::find(inference_paths, target.path) != inference_paths.end() ||
                            (known != nullptr && target.path == known->endpoint->invocation_path);
  const bool names_a_model = target.path.starts_with("/v1/models/");
  if (!is_inference && target.path != models_path && !names_a_model) {
    return refuse(404, "unknown_route", "{} is not an inference route; try /v1/chat/completions",
                  shorten(request.path(), 200));
  }
  if (const std::string_view method = is_inference ? "POST" : "GET"; request.method != method) {
    return refuse(405, "method_not_allowed", "{} takes {}", shorten(request.path(), 200), method);
  }
  if (is_inference) return target;
  target.action = names_a_model ? Target::Action::describe_model : Target::Action::list_models;
  if (names_a_model) target.path.remove_prefix(models_path.size() + 1);
  return target;
}

Verdict<const Route*> find_route(const Target& target, const BodyFacts& body, const Directory& directory,
                                 const ApiKey* key) {
  if (target.route != nullptr) {
    if (!target.route->endpoint->model.empty() || may_use(key, *target.route, body.model)) return target.route;
    return unknown_model(body.model, directory, key);
  }
  if (directory.fixed && (key == nullptr || key->grants("", body.model))) {
    return &*directory.fixed;
  }
  if (!body.fault.empty()) return refuse(400, "invalid_json", "the body names no model, because {}", body.fault);
  if (body.model.empty()) {
    return refuse(400, "missing_model", "the body has no \"model\"; GET /v1/models lists the names");
  }
  if (const Route* route = route_for_model(body.model, directory, key)) return route;
  return unknown_model(body.model, directory, key);
}

}  // namespace davit::gateway
