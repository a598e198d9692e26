#include "controllers/autoscale/controller.hpp"

#include <algorithm>

#include "base/catching.hpp"
#include "base/log.hpp"
#include "kube/events.hpp"

namespace davit::controllers::autoscale {
namespace {

constexpr Duration retry_interval = 2s;

void trim_endpoint(Json& object) {
  Json spec;
  for (const char* field :
       {"modelName", "endpointName", "autoScalingSpec", "intelligentRoutingSpec", "metrics", "instanceType"}) {
    spec[field] = at(object, fmt::format("spec.{}", field));
  }
  object["spec"] = std::move(spec);
  object.erase("status");
  drop_last_applied(object);
}

ObjectKey model_of(const Json& endpoint) { return {namespace_of(endpoint), text_at(endpoint, "spec.modelName")}; }

// Whether it has nothing to decide until a request comes.
bool is_asleep(const Workload& workload) {
  if (workload.is_variant() || !workload.scaling.triggers.empty() || workload.replicas != 0) return false;
  const PodSummary& pod_summary = workload.target->pod_summary();
  return workload.target->desired() + pod_summary.placed + pod_summary.leaving + pod_summary.blocked == 0 &&
         workload.metrics_error.empty();
}

Strings index_endpoint(const Json& endpoint) {
  Strings words{key_of(endpoint).text(),
                "named " + ObjectKey{namespace_of(endpoint), text_at(endpoint, "spec.endpointName")}.text()};
  if (at(endpoint, "spec.autoScalingSpec").is_object()) words.push_back("sized " + model_of(endpoint).text());
  if (at(endpoint, "spec.intelligentRoutingSpec.autoScalingSpec").is_object()) words.emplace_back("sizing gateways");
  return words;
}

kube::Object first_of(const std::vector<kube::Object>& objects) { return objects.empty() ? nullptr : objects.front(); }

std::map<ObjectKey, Stall> stalled_pods(const GatewayReports& reports) {
  std::map<ObjectKey, Stall> stalls;
  for (const scaling::Demand& pool : reports.pools) {
    for (const scaling::ReplicaDemand& replica : pool.replicas) {
      if (replica.stalled_seconds > 0) {
        stalls[{pool.ns, replica.name}] = {from_seconds(replica.stalled_seconds), replica.has_answered};
      }
    }
  }
  return stalls;
}

}  // namespace

Controller::Controller(const kube::Client& client, Options options, ScalingBoard& board, EngineKeys& keys)
    : client_(client),
      options_(std::move(options)),
      board_(board),
      endpoints_(
          client, kube::only_if(options_.sizes_endpoints, {kube::endpoints}),
          {.query = {.ns = options_.ns},
           .on_change = [this](const Json& endpoint) { awake_.note_change(key_of(endpoint), model_of(endpoint)); },
           .index = index_endpoint,
           .trim = trim_endpoint}),
      variants_(client, kube::only_if(options_.sizes_variants, {kube::variants}), {.query = {.ns = options_.ns}}),
      foreign_scalers_(client, kube::foreign_autoscalers,
                       {.query = {.ns = options_.ns},
                        .trim =
                            [](Json& foreign_scaler) {
                              foreign_scaler["spec"] = {{"scaleTargetRef", at(foreign_scaler, "spec.scaleTargetRef")}};
                              foreign_scaler.erase("status");
                            }}),
      selections_(client, trim_scaled_pod, [](const ObjectKey& /*owner*/) {}),
      feed_(client, options_.own_ns, [this] { wakeup_.ring(); }),
      metric_client_(keys),
      by_endpoint_name_([this](const ObjectKey& name) { return first_of(endpoints_.find("named " + name.text())); }),
      thread_([this](const std::stop_token& stop) {
        for (const kube::Caches* caches : {&endpoints_, &variants_, &foreign_scalers_}) {
          for (const kube::Cache* cache : caches->caches()) cache->wait_until_synced(stop);
        }
        run();
      }) {}

Controller::~Controller() {
  wakeup_.close();
  thread_ = {};
  board_.withdraw();
}

void Controller::run() {
  TimePoint tick = Clock::now();
  for (std::uint64_t rings = 0; wakeup_.wait(rings, tick);) {
    const TimePoint now = Clock::now();
    const bool is_tick = now >= tick;
    if (is_tick) tick = std::max(tick + 1s, now + 500ms);
    const Result<> ran = catching([&] { run_round({now, is_tick, feed_.read(is_tick), metric_client_}); });
    if (!ran) log::warning("cannot size the models this second: {}", ran.error().text());
    round_durations_.observe(Clock::now() - now);
  }
}

void Controller::run_round(const RoundInputs& round) {
  board_.post_stalls(stalled_pods(round.reports));
  const ScalingSpecs specs = read_specs(round.reports);
  std::vector<Workload> workloads = list_workloads(specs);
  ScaleHistories histories;
  for (Workload& workload : workloads) {
    histories[uid_of(*workload.object)] = std::move(histories_[uid_of(*workload.object)]);
    if (!workload.unresolved) workload.target = resolve(workload.reference, round, workload.unresolved);
  }
  histories_ = std::move(histories);

  size(workloads, round);
  share_gpus(workloads, round.now);
  // Room is made before it is asked for.
  std::ranges::stable_partition(workloads, [](const Workload& workload) {
    return workload.replicas && workload.replicas < workload.target->desired();
  });
  for (Workload& workload : workloads) act(workload, round.now);
  size_gateways(round);
  report(workloads, specs, settle(workloads, round));
  targets_.end_round();
  demand_sizers_.end_round();
  trigger_sizers_.end_round();
  metric_client_.end_round();
}

void Controller::wake_endpoint(const ObjectKey& key) {
  if (const kube::Object endpoint = first_of(endpoints_.find(key.text()))) awake_.wake(model_of(*endpoint));
}

ScalingSpecs Controller::read_specs(const GatewayReports& reports) {
  ScalingSpecs specs{.variants = variants_.all(),
                     .foreign_scalers = foreign_scalers_.all(),
                     .find_endpoint = [this](const ObjectKey& key) { return first_of(endpoints_.find(key.text())); }};
  for (const scaling::Demand& pool : reports.pools) {
    if (pool.is_active() && !pool.endpoints.empty()) wake_endpoint({pool.ns, pool.endpoints.front().name});
  }
  for (const auto* scalers : {&specs.variants, &specs.foreign_scalers}) {
    for (const kube::Object& scaler : *scalers) wake_endpoint(api::read_scale_target(*scaler).key);
  }
  for (const kube::Object& variant : specs.variants) {
    awake_.wake({namespace_of(*variant), text_at(*variant, "spec.modelID")});
  }
  AwakeModels::Snapshot snapshot = awake_.take();
  sized_ = std::move(snapshot.models);
  reviewed_.merge(snapshot.endpoints);
  for (const ObjectKey& model : sized_) {
    std::ranges::move(endpoints_.find("sized " + model.text()), std::back_inserter(specs.endpoints));
  }
  return specs;
}

std::set<ObjectKey> Controller::settle(const std::vector<Workload>& workloads, const RoundInputs& round) {
  if (!round.is_tick) return {};
  std::set<ObjectKey> busy;
  for (const Workload& workload : workloads) {
    const ObjectKey model{namespace_of(*workload.object), workload.model};
    const bool may_rest =
        round.reports.gateways > 0 && is_asleep(workload) && demand_sizers_.get(model, client_, model).is_saved();
    if (!may_rest) busy.insert(model);
  }
  std::set<ObjectKey> endpoints;
  for (const ObjectKey& model : sized_) {
    if (!awake_.note_second(model, !busy.contains(model))) continue;
    for (const kube::Object& endpoint : endpoints_.find("sized " + model.text())) endpoints.insert(key_of(*endpoint));
  }
  return endpoints;
}

ScaleTarget* Controller::resolve(const api::ScaleTargetRef& reference, const RoundInputs& round,
                                 std::optional<Error>& unresolved) {
  ScaleTarget& target = targets_.get(reference.identity(), client_, selections_, reference);
  const Result<> read = target.refresh(round.now);
  if (!read) unresolved = read.error();
  return read ? &target : nullptr;
}

void Controller::size(std::vector<Workload>& workloads, const RoundInputs& round) {
  std::map<ObjectKey, std::vector<Workload*>> models;
  std::set<ObjectKey> unsure;
  for (Workload& workload : workloads) {
    drop_unusable_triggers(workload, options_.grants, by_endpoint_name_);
    if (!workload.scaling.triggers.empty()) {
      TriggerSizer& rule = trigger_sizers_.get(uid_of(*workload.object));
      if (workload.target != nullptr) rule.size(workload, round, by_endpoint_name_);
      continue;
    }
    const ObjectKey model{namespace_of(*workload.object), workload.model};
    std::vector<Workload*>& variants = models[model];
    if (workload.target != nullptr) variants.push_back(&workload);
    // The others must not make up for a variant that has only been lost sight of.
    if (workload.unresolved && workload.unresolved->retryable()) unsure.insert(model);
  }
  for (const auto& [model, variants] : models) {
    DemandSizer& scaler = demand_sizers_.get(model, client_, model);
    if (!variants.empty() && !unsure.contains(model)) scaler.size(variants, round);
  }
}

// Every endpoint shares the gateways, so they get the most that any spec asks for.
void Controller::size_gateways(const RoundInputs& round) {
  const std::vector<kube::Object> endpoints = endpoints_.find("sizing gateways");
  if (options_.gateways.empty() || (endpoints.empty() && !has_sized_gateways_)) return;
  Workload highest{.reference = {.kind = "Deployment", .key = {options_.own_ns, options_.gateways}},
                   .replicas = options_.least_gateways};
  highest.target = resolve(highest.reference, round, highest.unresolved);
  const auto has_same_target = [&](const kube::Object& other) {
    return api::read_scale_target(*other).identity() == highest.reference.identity();
  };
  if (highest.target == nullptr || std::ranges::any_of(foreign_scalers_.all(), has_same_target)) return;
  std::set<std::pair<std::string, std::string>> warnings;
  for (const kube::Object& endpoint : endpoints) {
    Workload workload{.object = endpoint,
                      .scaling = api::read_auto_scaling(at(*endpoint, "spec.intelligentRoutingSpec.autoScalingSpec")),
                      .target = highest.target};
    workload.scaling.least = std::max(workload.scaling.least, 1);
    drop_unusable_triggers(workload, options_.grants, by_endpoint_name_);
    if (!workload.scaling.triggers.empty()) {
      trigger_sizers_.get("gateways " + uid_of(*endpoint)).size(workload, round, by_endpoint_name_);
    }
    workload.replicas = workload.replicas.value_or(workload.scaling.least);
    if (!workload.metrics_error.empty()) workload.warnings.push_back(workload.metrics_error);
    for (const std::string& fault : workload.warnings) {
      if (!gateway_faults_.contains(*warnings.emplace(uid_of(*endpoint), fault).first)) {
        kube::record_event(client_, *endpoint, kube::Severity::warning, "CannotScaleGateways", fault);
      }
    }
    if (workload.replicas > highest.replicas) highest = std::move(workload);
  }

  gateway_faults_ = std::move(warnings);
  const int before = highest.target->desired();
  const int replicas = std::min(*highest.replicas, std::max(options_.most_gateways, options_.least_gateways));
  const Result<> resized =
      replicas == before ? Result<>() : highest.target->resize(replicas, [](const Json& /*pod*/) { return 0; });
  has_sized_gateways_ = !endpoints.empty() || !resized;
  if (!resized) log::warning("cannot size the gateways: {}", resized.error().text());
  if (replicas == before || !resized) return;
  const std::string change = fmt::format("gateways from {} to {}: {}", before, replicas,
                                         highest.explanation.empty() ? "that is the minimum" : highest.explanation);
  log::info("{}", change);
  if (highest.object) kube::record_event(client_, *highest.object, kube::Severity::normal, "ScaledGateways", change);
}

void Controller::share_gpus(std::vector<Workload>& workloads, TimePoint now) {
  std::vector<scaling::GpuUser> users;
  for (const Workload& workload : workloads) {
    if (!workload.replicas || !workload.foreign_scaler.empty()) continue;
    const PodSummary& pod_summary = workload.target->pod_summary();
    const std::string& ns = namespace_of(*workload.object);
    const int priority = workload.settings.priority;
    const bool is_granted = options_.grants.check(ns, "priorities", std::to_string(priority)).has_value();
    users.push_back({.name = workload.reference.identity(),
                     .model = ObjectKey{ns, workload.model}.text(),
                     .ns = ns,
                     .accelerator = workload.endpoint
                                        ? text_at_or(*workload.endpoint, "spec.instanceType", accelerator_of(workload))
                                        : accelerator_of(workload),
                     .gpus = pod_summary.gpus,
                     .priority = priority,
                     .outward_priority = is_granted ? priority : std::min(priority, 0),
                     .least = workload.scaling.least,
                     .needed = workload.needed,
                     .placed = pod_summary.placed,
                     .unplaced = pod_summary.lacking_gpus,
                     .leaving = pod_summary.leaving,
                     .has_waiting_requests = workload.has_waiting_requests});
  }
  const std::map<std::string, scaling::Ceiling> ceilings = gpus_.share(users, now);
  for (Workload& workload : workloads) {
    const auto ceiling = ceilings.find(workload.reference.identity());
    if (ceiling == ceilings.end() || workload.replicas <= ceiling->second.replicas) continue;
    // Another tenant's names are not this one's business.
    const bool is_neighbour = ceiling->second.taker.starts_with(namespace_of(*workload.object) + '/');
    workload.replicas = ceiling->second.replicas;
    workload.reason = "GaveUpGpus";
    workload.explanation =
        fmt::format("{} has waiting requests and no GPU; this model needs {} and has the priority {}",
                    is_neighbour ? ceiling->second.taker : "a model in another namespace", workload.needed,
                    workload.settings.priority);
  }
}

void Controller::act(Workload& workload, TimePoint now) {
  ScaleHistory& history = histories_.at(uid_of(*workload.object));
  if (!workload.replicas) return;
  const int before = workload.target->desired();
  const bool is_news = std::exchange(history.replicas, workload.replicas) != workload.replicas;
  if (workload.replicas == before) history.write_error.clear();
  if (workload.replicas == before ||
      (workload.foreign_scaler.empty() ? now < history.retry_at : !is_news || !workload.is_variant())) {
    return;
  }

  if (workload.foreign_scaler.empty()) {
    const Result<> resized = workload.target->resize(
        *workload.replicas, [&](const Json& pod) { return workload.deletion_costs[name_of(pod)]; });
    history.write_error = resized ? "" : resized.error().text();
    if (!resized) history.retry_at = now + retry_interval;
    if (!resized) return;
  }
  history.decision = fmt::format("from {} to {}: {}", before, *workload.replicas, workload.explanation);
  ++history.changes[{*workload.replicas > before ? "up" : "down", workload.reason}];
  log::info("{}: {} {}", key_of(*workload.object).text(), workload.reason, history.decision);
  kube::record_event(client_, *workload.object, kube::Severity::normal,
                     workload.foreign_scaler.empty() ? workload.reason : "Recommended", history.decision);
}

Result<> Controller::update_variant(const Workload& workload, const ScaleHistory& history) const {
  Json updated = *workload.object;
  const kube::Resource resource = variants_.resource_of(updated);
  updated["status"] = render_variant_status(workload, history, WallClock::now());
  if (updated["status"] != at(*workload.object, "status")) TRY(client_.replace(resource, updated, "status"));
  // Gateways tell by these which InferencePool the variant would bring pods to.
  const std::string labels =
      workload.target == nullptr || workload.endpoint ? "" : to_text(workload.target->pod_labels());
  if (labels.empty() || labels == annotation_of(updated, api::pod_labels_annotation)) return {};
  TRY(client_.merge_patch(resource, key_of(updated),
                          {{"metadata", {{"annotations", {{api::pod_labels_annotation, labels}}}}}}));
  return {};
}

void Controller::report(const std::vector<Workload>& workloads, const ScalingSpecs& specs,
                        const std::set<ObjectKey>& fallen_asleep) {
  std::map<ObjectKey, std::optional<Condition>> conditions;
  for (const Workload& workload : workloads) {
    const ScaleHistory& history = histories_.at(uid_of(*workload.object));
    const bool is_duplicate = workload.unresolved && workload.unresolved->code == Code::already_exists;
    if (workload.endpoint && !is_duplicate)
      conditions[key_of(*workload.endpoint)] = endpoint_condition(workload, history);
    const bool is_unknown = workload.unresolved ? workload.unresolved->retryable() : !workload.replicas;
    if (!workload.is_variant() || is_unknown) continue;
    const Result<> written = update_variant(workload, history);
    if (!written) log::debug("cannot update {}: {}", key_of(*workload.object).text(), written.error().text());
  }
  for (const kube::Object& foreign_scaler : specs.foreign_scalers) {
    const api::ScaleTargetRef target = api::read_scale_target(*foreign_scaler);
    // One that scales the endpoint itself does so through spec.replicas.
    if (target.kind != "Deployment" || !specs.find_endpoint(target.key)) continue;
    conditions.try_emplace(
        target.key, left_to(fmt::format("the {} {}", text_at(*foreign_scaler, "kind"), name_of(*foreign_scaler))));
  }
  for (const ObjectKey& endpoint : std::exchange(reviewed_, {})) conditions.try_emplace(endpoint);
  for (const auto& [endpoint, condition] : conditions) {
    if (condition && !fallen_asleep.contains(endpoint)) reviewed_.insert(endpoint);
  }
  board_.post(conditions, write_gauges(workloads, histories_, round_durations_));
}

}  // namespace davit::controllers::autoscale
