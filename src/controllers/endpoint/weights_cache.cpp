#include "controllers/endpoint/weights_cache.hpp"

#include "api/cache_messages.hpp"
#include "base/digest.hpp"
#include "base/pattern.hpp"
#include "controllers/children.hpp"
#include "controllers/endpoint/caching.hpp"
#include "controllers/endpoint/placement.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/state.hpp"
#include "controllers/endpoint/weights_plan.hpp"

namespace davit::controllers::endpoint {
namespace {

using api::endpoints_group;

constexpr std::string_view weights_cached_condition = "WeightsCached";
constexpr std::string_view endpoints_group_limit = "500Gi";
constexpr Duration agent_start_time = 5min;
constexpr std::string_view awaits_edit_reason = "AwaitsEdit";

const kube::Resource& namespace_caches() { return kube::model_cache_kinds.back(); }

std::string group_for(const Inputs& inputs) {
  const std::string& asked = inputs.metadata.annotation(api::node_group_annotation);
  return asked.empty() ? std::string(endpoints_group) : asked;
}

Json cache_spec_for(const Inputs& inputs) {
  const api::ModelSource& source = inputs.endpoint.source;
  // Agents book the true size.
  Json spec{{"sourceModelUri", source_uri(source)}, {"modelSize", "1"}, {"nodeGroups", Strings{group_for(inputs)}}};
  Json parameters;
  set_unless_empty(parameters, "region", source.region);
  set_unless_empty(parameters, std::string(api::variables_secret_parameter), inputs.settings.credentials_secret);
  if (source.token) {
    parameters[api::token_secret_parameter] = fmt::format("{}/{}", source.token->name, source.token->key);
  }
  if (!parameters.is_null()) spec["storage"]["parameters"] = parameters;
  return spec;
}

bool wants_own_cache(const Inputs& inputs) {
  return inputs.model_cache.caches_weights && why_uncacheable(inputs).empty();
}

WeightsCaches::Outcome weights_outcome(bool holds, std::string_view reason, std::string message) {
  return {Condition{std::string(weights_cached_condition), holds, std::string(reason), std::move(message)}};
}

// A version of Davit that did not act on the field said so in the status. Acting on it now would replace the pods.
bool predates_field(const api::Conditions& stated) {
  return stated.get(weights_cached_condition).reason == awaits_edit_reason ||
         matches_pattern(stated.get("FieldsInEffect").message, R"(spec\.modelCacheConfig[,:].* this version)");
}

// An agent that cannot start, as on a read-only disk, reports nothing.
bool has_only_failed(const api::LocalModelCache& cache) {
  const auto has_node_that_is = [&](std::string_view state) {
    return std::ranges::any_of(cache.status.copy_states, [&](const auto& entry) { return entry.second == state; });
  };
  const bool is_overdue = WallClock::now() > cache.metadata.creation_timestamp + agent_start_time &&
                          !has_node_that_is(api::copy_state::downloading);
  return cache.status.available_copies == 0 && (is_overdue || has_node_that_is(api::copy_state::failed));
}

WeightsCaches::Outcome describe_own_cache(const api::LocalModelCache& cache, bool is_mounted) {
  const std::string& progress = cache.metadata.annotation(api::progress_annotation);
  std::string message = fmt::format("the LocalModelNamespaceCache {}: {}", cache.metadata.key.name,
                                    progress.empty() ? "waiting for its nodes" : progress);
  if (!is_mounted) message += "; replicas fetch for themselves";
  if (has_only_failed(cache)) return weights_outcome(false, "Failed", message);
  if (cache.status.available_copies == 0) return weights_outcome(false, "Pending", message);
  if (is_mounted) return weights_outcome(true, "OnNodes", message);
  return weights_outcome(
      false, "Unsuitable",
      fmt::format("{}, since it lacks files that the engine needs; name them in modelLocation, or set {}", message,
                  api::all_files_annotation));
}

// It changes with the source and the credentials, so that pods which mount the earlier cache keep it.
std::string weights_cache_name(const Inputs& inputs) {
  // It must fit a label.
  const std::string hash = sha256_hex(inputs.metadata.uid + to_text(cache_spec_for(inputs))).substr(0, 10);
  return fmt::format("{}-{}", api::name_prefix(inputs.container_name(), 40), hash);
}

Json render_weights_cache(const Inputs& inputs) {
  const Json annotations{{api::node_demands_annotation, to_text(node_demands_of_any_role(inputs).json())},
                         {api::all_files_annotation, inputs.wants_all_files ? "true" : "false"}};
  return child_of(inputs.metadata, namespace_caches(), {inputs.endpoint.key.ns, weights_cache_name(inputs)},
                  {{"metadata", {{"annotations", annotations}}}, {"spec", cache_spec_for(inputs)}});
}

Json render_endpoints_group(const Options& options) {
  const Json linux_node{{"key", "kubernetes.io/os"}, {"operator", "In"}, {"values", Strings{"linux"}}};
  const Json nodes{{"nodeSelectorTerms", Json::array({{{"matchExpressions", Json::array({linux_node})}}})}};
  const Json size{{"storage", endpoints_group_limit}};
  Json group = kube::node_groups.stub({.name = std::string(endpoints_group)});
  Json& spec = group["spec"] = {{"storageLimit", endpoints_group_limit}};
  for (const char* part : {"persistentVolumeSpec", "persistentVolumeClaimSpec"}) {
    spec[part] = {{"accessModes", Strings{"ReadOnlyMany"}}, {"storageClassName", ""}};
  }
  spec["persistentVolumeSpec"].update(
      {{"capacity", size}, {"local", {{"path", options.agent_path}}}, {"nodeAffinity", {{"required", nodes}}}});
  // A quota charges what a claim requests, and these take nothing of the namespace's.
  spec["persistentVolumeClaimSpec"]["resources"]["requests"]["storage"] = "1Mi";
  return group;
}

}  // namespace

Result<WeightsCaches::Outcome> WeightsCaches::choose(Inputs& inputs, const RolloutState& rollout,
                                                     const Observed& observed) const {
  if (wants_own_cache(inputs)) inputs.own_cache = weights_cache_name(inputs);
  inputs.cache = find_cache(cache_index_, inputs, rollout, count_serving(observed) > 0);
  if (inputs.own_cache.empty()) return Outcome();
  if (inputs.cache && inputs.cache->cache.key != ObjectKey{inputs.endpoint.key.ns, inputs.own_cache}) {
    inputs.own_cache.clear();
    return weights_outcome(true, "OtherCache", fmt::format("the cache {} has them", inputs.cache->cache.key.name));
  }
  if (predates_field(inputs.status.conditions) && !observed.pods.empty() && is_made_from(rollout.wanted, inputs)) {
    return weights_outcome(false, awaits_edit_reason,
                           "they will be cached after the next edit that replaces the pods, or once there are none");
  }
  Result<Outcome> outcome = use_own(inputs, rollout, observed);
  if (outcome || outcome.error().retryable()) return outcome;
  return weights_outcome(false, "Failed", outcome.error().text());
}

Result<WeightsCaches::Outcome> WeightsCaches::use_own(Inputs& inputs, const RolloutState& rollout,
                                                      const Observed& observed) const {
  TRY(ensure_group(inputs));
  const Json wanted = render_weights_cache(inputs);
  const auto cache = cache_index_.caches().get(key_of(wanted));
  if (cache && !cache::is_own_cache(*cache, inputs.metadata)) {
    return fail(Code::already_exists, "another LocalModelNamespaceCache is called {}", name_of(wanted));
  }
  const auto is_in_place = [&](const auto& entry) { return cache->metadata.annotation(entry.first) == entry.second; };
  if (!cache || !std::ranges::all_of(string_map_at(wanted, "metadata.annotations"), is_in_place)) {
    TRY(client_.apply(namespace_caches(), wanted, field_manager));
  }
  const bool lacks_group =
      group_for(inputs) == endpoints_group && !cache_index_.groups().get({.name = group_for(inputs)});
  if (!cache || lacks_group) return Outcome{.is_pending = true};

  // Pods that are replaced anyway wait for the first copy. Others move only once there is one, so that neither an edit
  // nor a cache that keeps failing replaces them twice.
  const bool is_current =
      cache::CurrentMount::of_template(inputs.endpoint.key.ns, rollout.wanted).cache == key_of(wanted);
  inputs.cache.reset();
  const bool needs_copy = is_made_from(rollout.wanted, inputs) && (!observed.pods.empty() || has_only_failed(*cache));
  const bool is_hopeless = has_only_failed(*cache) && !(is_current && count_serving(observed) > 0);
  if (!is_hopeless) inputs.cache = find_cache(cache_index_, inputs, rollout, needs_copy);
  return describe_own_cache(*cache, inputs.cache.has_value());
}

Result<> WeightsCaches::ensure_group(const Inputs& inputs) const {
  if (group_for(inputs) != endpoints_group) return {};
  const Json wanted = render_endpoints_group(inputs.options);
  const auto group = cache_index_.groups().get(key_of(wanted));
  if (!group) {
    const Result<Json> made = client_.create(kube::node_groups, wanted);
    if (!made && made.error().code != Code::already_exists) return fail(made.error());
  } else if (group->root != inputs.options.agent_path) {
    const Json volume{{"local", {{"path", inputs.options.agent_path}}}};
    TRY(client_.merge_patch(kube::node_groups, key_of(wanted), {{"spec", {{"persistentVolumeSpec", volume}}}}));
  }
  return {};
}

Result<> WeightsCaches::remove_unwanted(const Inputs& inputs, const RolloutState& rollout) const {
  for (const auto& cache : cache_index_.caches().all()) {
    if (!cache::is_own_cache(*cache, inputs.metadata) || cache->metadata.is_deleting()) continue;
    const std::string& name = cache->metadata.key.name;
    if (name == inputs.own_cache || name == label_of(rollout.wanted, api::cache_label) ||
        name == label_of(rollout.fallback, api::cache_label)) {
      continue;
    }
    TRY(kube::ignore_missing(client_.remove(namespace_caches(), cache->metadata.key, {.uid = cache->metadata.uid})));
  }
  return {};
}

}  // namespace davit::controllers::endpoint
