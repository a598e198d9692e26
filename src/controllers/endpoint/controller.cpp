#include "controllers/endpoint/controller.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "controllers/endpoint/drain.hpp"
#include "controllers/endpoint/fetch_wait.hpp"
#include "controllers/endpoint/status.hpp"
#include "controllers/endpoint/warm_nodes.hpp"
#include "controllers/endpoint/weights_plan.hpp"
#include "controllers/group/status.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

// For what no watch reports: a mended service account or quota, a freed name, a pod that outstays its grace period.
constexpr Duration recheck_interval = 5s;

Strings claimed_names(const api::EndpointConfig& config) {
  Strings names{"model " + config.endpoint.model};
  if (!config.endpoint.endpoint_name.empty()) names.push_back("endpoint " + config.endpoint.endpoint_name);
  return names;
}

void trim_pod(api::Pod& pod) {
  pod.spec = {.node_name = std::move(pod.spec.node_name)};
  api::keep_endpoint_name(pod.metadata);
}

// An endpoint's labels reach its pods, so it can play one role in an InferencePool. It has no roles of its own for
// that.
api::Pods without_borrowed_role(const api::EndpointConfig& config, api::Pods pods) {
  if (config.roles || api::role_of(config.metadata) == api::Role::both) return pods;
  for (api::PodPtr& pod : pods) {
    api::Pod plain = *pod;
    plain.metadata.labels.erase(std::string(api::role_label));
    pod = std::make_shared<const api::Pod>(std::move(plain));
  }
  return pods;
}

// Without agents, nothing can keep weights on a node.
Options with_cache_fields(Options options, bool has_caches) {
  if (!has_caches) {
    options.inapplicable.push_back(
        {{"spec.modelCacheConfig.weightsCache"}, "it needs the chart's apis.localModelCache, and no watchNamespace"});
  }
  return options;
}

// Whether the user, and not time, must mend it.
bool is_terminal(const Error& error) { return !error.retryable(); }

}  // namespace

Controller::Controller(const kube::Client& client, Options options, exposure::Options exposure_options,
                       AutoscalerReports& autoscaler_reports, EngineKeys& keys, cache::ModelCacheIndex* cache_index)
    : client_(client),
      options_(with_cache_fields(std::move(options), cache_index != nullptr)),
      autoscaler_reports_(autoscaler_reports),
      cache_index_(cache_index),
      endpoints_(client, kube::endpoint_configs,
                 {.query = {.ns = options_.ns},
                  .on_change = std::bind_front(&Controller::on_endpoint_change, this),
                  .index = claimed_names,
                  .is_packed = true}),
      pods_(client, kube::pods,
            {.query = children_query(options_),
             .on_change =
                 [this, &keys](const api::Pod& pod) {
                   keys.on_pod_change(pod);
                   starts_.observe(pod);
                   queue_.add(endpoint_of(pod.metadata));
                   pod_queue_.add(pod.metadata.key);
                 },
             .index = [](const api::Pod& pod) { return Strings{endpoint_of(pod.metadata).text()}; },
             .trim = trim_pod}),
      converger_(client, options_, queue_, autoscaler_reports, cache_index),
      stalled_pod_replacer_(client, pod_queue_, endpoints_, pods_, autoscaler_reports, keys,
                            [this](const ObjectKey& key) { queue_.add(key); }),
      adapters_(client, options_, endpoints_, keys, [this](const ObjectKey& key) { queue_.add(key); }),
      capture_reports_(client, exposure_options.home_ns, [this](const ObjectKey& key) { queue_.add(key); }),
      exposure_(client, std::move(exposure_options), endpoints_, [this](const ObjectKey& key) { queue_.add(key); }),
      subscription_(cache_index == nullptr
                        ? nullptr
                        : cache_index->subscribe(std::bind_front(&Controller::on_cache_change, this))),
      loop_(queue_,
            {.name = "endpoint",
             .caches = watches(),
             .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) { return reconcile(key); },
             .workers = 4}) {
  autoscaler_reports_.listen(
      {{.on_condition = [this](const ObjectKey& key) { queue_.add(key); },
        .on_stall = [this](const ObjectKey& pod) { pod_queue_.add(pod); },
        .on_replica = [this](const ObjectKey& pod,
                             const scaling::ReplicaDemand& replica) { starts_.observe(pod, replica); },
        .metrics = [this] { return starts_.metrics(); }}});
}

Controller::~Controller() { autoscaler_reports_.listen({}); }

void Controller::on_endpoint_change(const api::EndpointConfig& config) {
  queue_.add(config.metadata.key);
  const auto present = endpoints_.get(config.metadata.key);
  const bool is_status_only = present && config.status.observed_generation == present->metadata.generation;
  if (is_status_only) return;
  for (const auto& other : sharing_names_with(config)) {
    const bool shares_pool_only =
        other->metadata.key.ns == config.metadata.key.ns && other->endpoint.endpoint_name.empty();
    if (!shares_pool_only || !other->status.conditions.is_true("NamesClaimed")) queue_.add(other->metadata.key);
  }
}

// A change of nodes matters only where it changes a cache's status too.
void Controller::on_cache_change(const cache::ModelCacheIndex::Change& change) {
  if (change.kind == kube::nodes.kind) return;

  for (const ObjectKey& key : endpoints_.keys()) {
    const auto config = endpoints_.get(key);
    if (!config) continue;
    const bool is_concerned = change.cache == nullptr
                                  ? config->status.conditions.has("ModelCached") || config->model_cache.caches_weights
                                  : change.cache->relative_path_of(source_uri(config->endpoint.source)).has_value();
    if (is_concerned) queue_.add(key);
  }
}

std::vector<const kube::Informer*> Controller::watches() const {
  std::vector<const kube::Informer*> all{&endpoints_, &pods_, &converger_.deployments()};
  if (cache_index_ != nullptr) std::ranges::copy(cache_index_->informers(), std::back_inserter(all));
  return all;
}

void Controller::forget(const ObjectKey& key) {
  crash_reports_.forget(key);
  eviction_reports_.forget(key);
  starts_.forget(key);
}

Result<> Controller::reconcile(const ObjectKey& key) {
  const auto config = endpoints_.get(key);
  const std::optional<exposure::Report> exposure_report = exposure_.consider(key, config.get());
  TRY(converger_.clean_up(key, config.get()));
  if (!config) {
    forget(key);
    return {};
  }

  ObservedRoles observed = TRY(observe(*config));
  TRY(follow_drain(*config, observed.decode));
  TRY(follow_drain(*config, observed.prefill));
  ReconcileResult result{.rollout = observed.decode.rollout(), .prefill_rollout = observed.prefill.rollout()};
  const Result<> outcome = config->metadata.is_deleting() ? converger_.remove_deployments(*config, observed)
                                                          : converger_.converge(*config, observed, result);
  if (!outcome && !is_terminal(outcome.error())) return outcome;
  if (!outcome) result.error = outcome.error();

  const bool needs_polling = !outcome && outcome.error().code != Code::invalid;
  if (needs_polling || config->metadata.is_deleting()) queue_.add(key, recheck_interval);
  follow_rollout(key, result.rollout, observed.decode);
  follow_rollout(key, result.prefill_rollout, observed.prefill);
  const api::Pods pods = observed.together().pods;
  for (const api::PodPtr& pod : pods) pod_queue_.add(pod->metadata.key);
  if (config->metadata.is_deleting() && exposure_report && exposure_report->dns &&
      exposure_report->dns->health == "Error") {
    result.error = Error{Code::denied, exposure_report->dns->message};
  }
  TRY(report(*config, result, observed, exposure_report.value_or(exposure::Report::from_status(config->status))));
  starts_.record_events(config->metadata, pods_);
  if (cache_index_ != nullptr) label_warm_nodes(client_, *cache_index_, pods);
  return {};
}

Result<ObservedRoles> Controller::observe(const api::EndpointConfig& config) {
  const WallTime now = WallClock::now();
  api::Pods pods = without_borrowed_role(config, pods_.find(config.metadata.key.text()));
  // The pods of a Deployment that is not this endpoint's are left out before any is reported on.
  pods = converger_.observe(config.metadata, pods).together().pods;
  // The watch may not have told of them yet.
  for (const api::PodPtr& pod : pods) starts_.observe(*pod);
  crash_reports_.explain(config.metadata, pods);
  eviction_reports_.explain(config.metadata, pods, now);
  ObservedRoles observed = converger_.observe(config.metadata, pods);
  const auto is_at_stake = [&](const Observed& role) {
    return !role.rollout().fallback.is_null() || api::find_handover(role.pods, now);
  };
  if (!options_.has_nodes) return observed;
  for (Observed* role : {&observed.decode, &observed.prefill}) {
    // A role that has room itself may be asked to make some for the other.
    const bool has_room = std::ranges::none_of(
        role->pods, [](const api::PodPtr& pod) { return pod->status.conditions.is_false("PodScheduled"); });
    if (is_at_stake(*role)) role->outlook = TRY(group::find_outlook(client_, has_room ? pods : role->pods));
  }
  return observed;
}

void Controller::follow_rollout(const ObjectKey& key, const RolloutState& rollout, const Observed& observed) {
  // The namespace's labels are not watched.
  if (observed.refusal_for(rollout.wanted_revision()).contains("PodSecurity")) queue_.add(key, recheck_interval);
  if (!rollout.starved_since.empty() && rollout.rejection.empty()) {
    queue_.add(key, observed.outlook.kind >= NodeOutlook::Kind::undecided ? recheck_interval : 1s);
  }
}

Result<> Controller::follow_drain(const api::EndpointConfig& config, const Observed& observed) {
  const WallTime now = WallClock::now();
  const std::optional<api::Handover> handover = api::find_handover(observed.pods, now);
  if (!handover || config.metadata.is_deleting()) return {};
  queue_.add(config.metadata.key, handover_check_interval);
  const std::string cause = why_handover_ends(*handover, observed, options_, now);
  return cause.empty() ? Result<>() : end_handover(client_, config.metadata, *handover, cause);
}

EndpointConfigs Controller::sharing_names_with(const api::EndpointConfig& config) const {
  EndpointConfigs name_sharers;
  for (const std::string& name : claimed_names(config)) {
    std::ranges::move(endpoints_.find(name), std::back_inserter(name_sharers));
  }
  return name_sharers;
}

Result<> Controller::report(const api::EndpointConfig& config, const ReconcileResult& result,
                            const ObservedRoles& roles, exposure::Report exposure_report) {
  const Observed observed = roles.together();
  const WallTime now = WallClock::now();
  StatusInputs status_inputs{
      .state = config.metadata.is_deleting() ? deletion_state(result, observed, now)
                                             : deployment_state(config, result, roles),
      .advisories = collect_advisories(config, options_, result, observed, sharing_names_with(config)),
      .metrics_error = stalled_pod_replacer_.error_of(observed.pods),
      .exposure_report = std::move(exposure_report)};
  if (const std::optional<std::string> wait = find_fetch_wait(client_, observed.pods)) {
    if (!wait->empty()) status_inputs.state.message += "; the download is " + *wait;
    queue_.add(config.metadata.key, recheck_interval);
  }
  if (const auto loaded = adapters_.consider(config, observed.pods)) status_inputs.advisories.push_back(*loaded);
  if (config.endpoint.capture) status_inputs.advisories.push_back(capture_reports_.condition_of(config.metadata.key));
  if (const auto autoscaling = autoscaler_reports_.condition_of(config.metadata.key, config.status.conditions)) {
    status_inputs.advisories.push_back(*autoscaling);
  }
  if (const auto last_start = starts_.condition_of(config)) status_inputs.advisories.push_back(*last_start);
  Json updated = config.object;
  updated["status"] = render_status(config, status_inputs, roles, now);
  if (updated["status"] == config.status_json()) return {};
  TRY(client_.replace(kube::endpoint_configs, updated, "status"));

  const State& state = status_inputs.state;
  if (state.name == config.status.state && state.reason == config.status.conditions.get(state.name).reason) {
    return {};
  }
  const bool failed = state.name.ends_with("Failed");
  log::write(failed ? log::Level::warning : log::Level::info,
             fmt::format("{}: {}: {}", config.metadata.key.text(), state.name, state.message));
  if (state.name != config.status.state) {
    kube::record_event(client_, config.metadata, failed ? kube::Severity::warning : kube::Severity::normal, state.name,
                       cut(state.message, '\n').first);
  }
  return {};
}

}  // namespace davit::controllers::endpoint
