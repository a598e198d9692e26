#include "controllers/endpoint/converger.hpp"

#include "api/autoscaling.hpp"
#include "controllers/endpoint/compile_cache.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/render.hpp"
#include "controllers/endpoint/weights_cache.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr std::string_view assignable_key = "sagemaker.amazonaws.com/user-assignable";
// For the nodes that an image or a copy of the weights is wanted on.
constexpr Duration node_recheck_interval = 30s;

std::shared_ptr<const api::Deployment> read_deployment(const kube::Object& child) {
  return child ? std::make_shared<const api::Deployment>(api::Deployment::read(*child)) : nullptr;
}

Result<> check_service_account(const kube::Client& client, const Inputs& inputs) {
  const ObjectKey key{inputs.endpoint.key.ns, inputs.kubernetes.service_account_name};
  const std::string_view field = "spec.kubernetes.serviceAccountName";
  if (key.name.empty()) return {};
  if (!inputs.options.custom_service_accounts) {
    return fail(Code::invalid, "{}: custom service accounts are turned off", field)
        .next_step("an administrator can set the chart's customServiceAccounts");
  }
  if (key.ns == inputs.options.own_ns) {
    return fail(Code::invalid, "{}: the accounts of Davit's own namespace cannot be used", field);
  }
  const Result<Json> account = client.get(kube::service_accounts, key);
  if (!account) return fail(account.error()).within(field);
  if (label_of(*account, assignable_key) == "true" || annotation_of(*account, assignable_key) == "true") return {};
  return fail(Code::denied, "{}: {} has not opted in", field, key.name).next_step("label it {}=true", assignable_key);
}

// Not once the edit that brought the roles has been rolled back. `rollout` is the decoders'.
bool wants_prefill(const Inputs& inputs, const RolloutState& rollout) {
  const bool is_undone = label_of(rollout.active(), api::role_label).empty() && is_made_from(rollout.wanted, inputs);
  return inputs.is_split() && !is_undone;
}

bool is_being_deleted(const Observed& observed) {
  return observed.deployment && observed.deployment->metadata.is_deleting();
}

}  // namespace

kube::Query children_query(const Options& options) {
  return {.ns = options.ns, .labels = std::string(api::endpoint_children_selector)};
}

Converger::Converger(const kube::Client& client, const Options& options, kube::WorkQueue& queue,
                     const AutoscalerReports& autoscaler_reports, const cache::ModelCacheIndex* cache_index)
    : client_(client),
      options_(options),
      queue_(queue),
      autoscaler_reports_(autoscaler_reports),
      cache_index_(cache_index),
      resolver_(client, [&queue](const ObjectKey& key) { queue.add(key); }),
      sizes_(options.has_nodes
                 ? std::make_unique<SizeResolver>(client, [&queue](const ObjectKey& key) { queue.add(key); })
                 : nullptr),
      deployments_(client, kube::deployments, children_query(options),
                   [&queue](const api::ObjectMeta& child) { queue.add(endpoint_of(child)); }),
      supporting_objects_(client, options, children_query(options),
                          [&queue](const api::ObjectMeta& child) { queue.add(endpoint_of(child)); }),
      image_caches_(options.runs_images
                        ? std::make_unique<ImageCaches>(client, options, cache_index,
                                                        [&queue](const api::ObjectMeta& child) {
                                                          queue.add({child.key.ns, child.controller.name});
                                                        })
                        : nullptr) {}

ObservedRoles Converger::observe(const api::ObjectMeta& endpoint, const api::Pods& pods) const {
  ObservedRoles observed;
  for (const api::PodPtr& pod : pods) observed.of(api::role_of(pod->metadata)).pods.push_back(pod);
  for (const api::Role role : {api::Role::decode, api::Role::prefill}) {
    Observed& own = observed.of(role);
    own.deployment = read_deployment(deployments_.cache().get(api::deployment_of(endpoint.key, role)));
    if (own.deployment && own.deployment->metadata.controller.uid != endpoint.uid) own = {};
  }
  return observed;
}

Result<> Converger::converge(const api::EndpointConfig& config, ObservedRoles& observed, ReconcileResult& result) {
  Change decode = TRY(begin_change(TRY(read_inputs(config.object, options_)), observed.decode));
  Inputs& inputs = decode.inputs;
  inputs.status = config.status;
  const bool has_prefill = wants_prefill(inputs, decode.before);
  if (is_being_deleted(observed.decode) || (has_prefill && is_being_deleted(observed.prefill))) {
    result.waiting_for = "the deleted Deployment to go";
    return {};
  }
  // The cache and the source's commit are settled for the decoders, and prefill takes the same.
  if (!TRY(choose_cache(decode, observed.together(), result))) return {};
  const Result<std::string> resolved = resolver_.resolve(inputs, decode.after);
  result.waiting_for = resolved.value_or("");
  // A pod names its commit, but only a claim for its file system, and can wait for the volume behind that.
  if (inputs.endpoint.source.type != api::ModelSource::Type::fsx && !TRY(resolved).empty()) return {};
  std::optional<Change> prefill;
  if (has_prefill) prefill.emplace(TRY(begin_change(with_role(inputs, api::Role::prefill), observed.prefill)));
  if (!TRY(complete_for_templates(decode, prefill, result))) return {};

  // These come first, so that no pod starts before the policy that guards it.
  if (!is_made_from(decode.before.wanted, inputs)) TRY(check_service_account(client_, inputs));
  TRY(supporting_objects_.ensure(inputs, observed.together().pods));
  // Prefill goes first, so that decoders never see it missing and stop waiting for it.
  if (prefill) {
    TRY(advance(*prefill, &decode));
    result.prefill_rollout = prefill->after;
  }
  TRY(advance(decode, prefill ? &*prefill : nullptr));
  result.rollout = decode.after;
  if (!prefill && !decoders_need_prefill(decode.after, observed.decode)) TRY(remove_deployment(observed.prefill));
  TRY(finish_caches(inputs, result));
  TRY(resolved);
  return {};
}

Result<Converger::Change> Converger::begin_change(Inputs inputs, Observed& observed) const {
  kube::Object live = TRY(deployments_.find(api::deployment_of(inputs.endpoint.key, inputs.role), inputs.metadata));
  observed.deployment = read_deployment(live);
  const RolloutState rollout = observed.rollout();
  return Change{std::move(inputs), observed, std::move(live), rollout, rollout};
}

// False while a cache that was just made is still to be seen. Its coming queues the key.
Result<bool> Converger::choose_cache(Change& change, const Observed& all, ReconcileResult& result) {
  if (cache_index_ == nullptr) return true;
  const WeightsCaches::Outcome outcome =
      TRY(WeightsCaches(client_, *cache_index_).choose(change.inputs, change.before, all));
  if (outcome.condition) result.cache_conditions.push_back(*outcome.condition);
  if (outcome.condition && outcome.condition->reason == "Pending") {
    queue_.add(change.inputs.endpoint.key, node_recheck_interval);
  }
  if (!outcome.is_pending || is_made_from(change.before.wanted, change.inputs)) return true;
  result.waiting_for = "the cache of its weights to be made";
  return false;
}

// False while an answer is still to come.
Result<bool> Converger::complete_for_templates(Change& decode, std::optional<Change>& prefill,
                                               ReconcileResult& result) {
  if (!options_.has_nodes) return true;
  bool renders = false;
  for (Change* change : {&decode, prefill ? &*prefill : nullptr}) {
    if (change == nullptr || !needs_template(change->after, change->inputs, change->observed)) continue;
    renders = true;
    Inputs& inputs = change->inputs;
    RolloutState& rollout = change->after;
    const bool is_edited = !is_made_from(rollout.wanted, inputs);
    if (!sizes_->resolve(inputs, rollout)) {
      if (is_edited) result.waiting_for = "the size of " + inputs.endpoint.source.origin;
      return false;
    }
    inputs.traits = TRY(ClusterTraits::read(client_, inputs.endpoint.key.ns));
    if (inputs.is_split()) inputs.traits.labels_zones = TRY(labels_every_zone(client_));
    // Each edit tries the node's folder again.
    if (is_edited) {
      rollout.compile_cache_error.clear();
    } else if (rollout.compile_cache_error.empty()) {
      rollout.compile_cache_error = find_compile_cache_obstacle(rollout, change->observed);
    }
    inputs.traits.refuses_compile_cache = !rollout.compile_cache_error.empty();
  }
  if (!renders) sizes_->forget(decode.inputs.endpoint.key);
  return true;
}

Result<> Converger::advance(Change& change, const Change* partner) {
  const Inputs& inputs = change.inputs;
  const std::optional<Partner> other =
      partner == nullptr ? std::nullopt : std::optional(Partner{partner->after, partner->observed});
  change.after =
      advance_rollout(std::move(change.after), inputs, change.observed, WallClock::now(), other ? &*other : nullptr);
  const std::optional<Condition> autoscaling =
      autoscaler_reports_.condition_of(inputs.endpoint.key, inputs.status.conditions);
  if (inputs.has_auto_scaling_spec || (autoscaling && api::is_autoscaled(*autoscaling, inputs.role))) {
    change.after.replicas = RolloutState::autoscaled;
    if (!autoscaler_reports_.has_published()) queue_.add(inputs.endpoint.key, 1s);
  }
  return write(change);
}

Result<> Converger::write(Change& change) {
  auto& [inputs, observed, live, before, after] = change;
  Json wanted = render_deployment(inputs, after);
  if (deployments_.is_current(wanted, live)) return {};
  if (live) {
    // The count passes to a manager of its own even when it stays the same. The apply below would otherwise drop a
    // field that only it owns, and so reset the count.
    Json scale = kube::Resource{"autoscaling/v1", "Scale"}.stub(key_of(*live));
    scale["metadata"]["resourceVersion"] = version_of(*live);
    const bool is_unchanged = after.replicas == before.replicas || after.replicas == RolloutState::autoscaled;
    scale["spec"]["replicas"] = is_unchanged ? observed.desired_replicas() : after.replicas;
    live = std::make_shared<const Json>(TRY(client_.apply(kube::deployments, scale, api::scale_manager, "scale")));
  } else {
    wanted["spec"]["replicas"] = inputs.endpoint.initial_replicas;
  }
  observed.deployment = read_deployment(TRY(deployments_.write(std::move(wanted), live)));
  if (after.in_place && !before.in_place && !before.starved_since.empty()) {
    const std::string role = inputs.roles ? fmt::format("{} ", api::name_of_role(inputs.role)) : "";
    kube::record_event(
        client_, inputs.metadata, kube::Severity::normal, "ReplacingInPlace",
        fmt::format("there is no room for an extra {}replica, so each stops before its successor starts", role));
  }
  return {};
}

// It comes after the Deployments, which should not wait for it.
Result<> Converger::finish_caches(const Inputs& inputs, ReconcileResult& result) {
  if (cache_index_ != nullptr) TRY(WeightsCaches(client_, *cache_index_).remove_unwanted(inputs, result.rollout));
  const std::optional<Condition> pulled = image_caches_ ? TRY(image_caches_->ensure(inputs)) : std::nullopt;
  if (!pulled) return {};
  result.cache_conditions.push_back(*pulled);
  if (options_.has_nodes) queue_.add(inputs.endpoint.key, node_recheck_interval);
  return {};
}

// The garbage collector would do this too, but only once other controllers' finalizers have let the endpoint go.
Result<> Converger::remove_deployments(const api::EndpointConfig& config, const ObservedRoles& observed) const {
  if (config.metadata.has_finalizer("orphan")) return {};
  TRY(remove_deployment(observed.decode));
  return remove_deployment(observed.prefill);
}

Result<> Converger::remove_deployment(const Observed& observed) const {
  if (!observed.deployment || is_being_deleted(observed)) return {};
  return kube::ignore_missing(client_.remove(kube::deployments, observed.deployment->metadata.key,
                                             {.propagation = "Foreground", .uid = observed.deployment->metadata.uid}));
}

Result<> Converger::clean_up(const ObjectKey& key, const api::EndpointConfig* config) {
  TRY(supporting_objects_.remove_unwanted(key, config));
  if (config == nullptr || config->metadata.is_deleting()) resolver_.forget(key);
  if (config == nullptr && sizes_) sizes_->forget(key);
  return {};
}

}  // namespace davit::controllers::endpoint
