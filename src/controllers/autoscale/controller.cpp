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
bool is_asleep(const Subject& subject) {
  if (subject.is_variant() || !subject.scaling.triggers.empty() || subject.replicas != 0) return false;
  const Census& census = subject.target->census();
  return subject.target->desired() + census.placed + census.leaving + census.blocked == 0 && subject.blind_spot.empty();
}

Strings words_for(const Json& endpoint) {
  Strings words{key_of(endpoint).text(),
                "named " + ObjectKey{namespace_of(endpoint), text_at(endpoint, "spec.endpointName")}.text()};
  if (at(endpoint, "spec.autoScalingSpec").is_object()) words.push_back("sized " + model_of(endpoint).text());
  if (at(endpoint, "spec.intelligentRoutingSpec.autoScalingSpec").is_object()) words.emplace_back("sizing gateways");
  return words;
}

kube::Object first_of(const std::vector<kube::Object>& objects) { return objects.empty() ? nullptr : objects.front(); }

std::map<ObjectKey, Stall> stalls_in(const Heard& heard) {
  std::map<ObjectKey, Stall> stalls;
  for (const scaling::Demand& pool : heard.pools) {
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
           .index = words_for,
           .trim = trim_endpoint}),
      variants_(client, kube::only_if(options_.sizes_variants, {kube::variants}), {.query = {.ns = options_.ns}}),
      rivals_(client, kube::foreign_autoscalers,
              {.query = {.ns = options_.ns},
               .trim =
                   [](Json& rival) {
                     rival["spec"] = {{"scaleTargetRef", at(rival, "spec.scaleTargetRef")}};
                     rival.erase("status");
                   }}),
      selections_(client, trim_scaled_pod, [](const ObjectKey& /*owner*/) {}),
      feed_(client, options_.own_ns, [this] { bell_.ring(); }),
      sources_(keys),
      by_endpoint_name_([this](const ObjectKey& name) { return first_of(endpoints_.find("named " + name.text())); }),
      thread_([this](const std::stop_token& stop) {
        for (const kube::Caches* caches : {&endpoints_, &variants_, &rivals_}) {
          for (const kube::Cache* cache : caches->caches()) cache->wait_until_synced(stop);
        }
        run();
      }) {}

Controller::~Controller() {
  bell_.close();
  thread_ = {};
  board_.withdraw();
}

void Controller::run() {
  TimePoint tick = Clock::now();
  for (std::uint64_t rings = 0; bell_.wait(rings, tick);) {
    const TimePoint now = Clock::now();
    const bool is_tick = now >= tick;
    if (is_tick) tick = std::max(tick + 1s, now + 500ms);
    const Result<> ran = catching([&] { run_round({now, is_tick, feed_.read(is_tick), sources_}); });
    if (!ran) log::warning("cannot size the models this second: {}", ran.error().text());
    rounds_.observe(Clock::now() - now);
  }
}

void Controller::run_round(const Round& round) {
  board_.post_stalls(stalls_in(round.heard));
  const Orders orders = read_orders(round.heard);
  std::vector<Subject> subjects = list_subjects(orders);
  Ledgers ledgers;
  for (Subject& subject : subjects) {
    ledgers[uid_of(*subject.object)] = std::move(ledgers_[uid_of(*subject.object)]);
    if (!subject.unresolved) subject.target = resolve(subject.reference, round, subject.unresolved);
  }
  ledgers_ = std::move(ledgers);

  size(subjects, round);
  share_gpus(subjects, round.now);
  // Room is made before it is asked for.
  std::ranges::stable_partition(subjects, [](const Subject& subject) {
    return subject.replicas && subject.replicas < subject.target->desired();
  });
  for (Subject& subject : subjects) act(subject, round.now);
  size_gateways(round);
  report(subjects, orders, settle(subjects, round));
  targets_.end_round();
  by_demand_.end_round();
  by_triggers_.end_round();
  sources_.end_round();
}

void Controller::wake_endpoint(const ObjectKey& key) {
  if (const kube::Object endpoint = first_of(endpoints_.find(key.text()))) awake_.wake(model_of(*endpoint));
}

Orders Controller::read_orders(const Heard& heard) {
  Orders orders{.variants = variants_.all(), .rivals = rivals_.all(), .find_endpoint = [this](const ObjectKey& key) {
                  return first_of(endpoints_.find(key.text()));
                }};
  for (const scaling::Demand& pool : heard.pools) {
    if (pool.is_active() && !pool.endpoints.empty()) wake_endpoint({pool.ns, pool.endpoints.front().name});
  }
  for (const auto* scalers : {&orders.variants, &orders.rivals}) {
    for (const kube::Object& scaler : *scalers) wake_endpoint(api::read_scale_target(*scaler).key);
  }
  for (const kube::Object& variant : orders.variants) {
    awake_.wake({namespace_of(*variant), text_at(*variant, "spec.modelID")});
  }
  AwakeModels::Agenda agenda = awake_.take();
  sized_ = std::move(agenda.models);
  reviewed_.merge(agenda.endpoints);
  for (const ObjectKey& model : sized_) {
    std::ranges::move(endpoints_.find("sized " + model.text()), std::back_inserter(orders.endpoints));
  }
  return orders;
}

std::set<ObjectKey> Controller::settle(const std::vector<Subject>& subjects, const Round& round) {
  if (!round.is_tick) return {};
  std::set<ObjectKey> busy;
  for (const Subject& subject : subjects) {
    const ObjectKey model{namespace_of(*subject.object), subject.model};
    const bool may_rest =
        round.heard.gateways > 0 && is_asleep(subject) && by_demand_.get(model, client_, model).is_saved();
    if (!may_rest) busy.insert(model);
  }
  std::set<ObjectKey> endpoints;
  for (const ObjectKey& model : sized_) {
    if (!awake_.note_second(model, !busy.contains(model))) continue;
    for (const kube::Object& endpoint : endpoints_.find("sized " + model.text())) endpoints.insert(key_of(*endpoint));
  }
  return endpoints;
}

Target* Controller::resolve(const api::ScaleTarget& reference, const Round& round, std::optional<Error>& unresolved) {
  Target& target = targets_.get(reference.identity(), client_, selections_, reference);
  const Result<> read = target.refresh(round.now);
  if (!read) unresolved = read.error();
  return read ? &target : nullptr;
}

void Controller::size(std::vector<Subject>& subjects, const Round& round) {
  std::map<ObjectKey, std::vector<Subject*>> models;
  std::set<ObjectKey> unsure;
  for (Subject& subject : subjects) {
    drop_unusable_triggers(subject, options_.grants, by_endpoint_name_);
    if (!subject.scaling.triggers.empty()) {
      ByTriggers& rule = by_triggers_.get(uid_of(*subject.object));
      if (subject.target != nullptr) rule.size(subject, round, by_endpoint_name_);
      continue;
    }
    const ObjectKey model{namespace_of(*subject.object), subject.model};
    std::vector<Subject*>& variants = models[model];
    if (subject.target != nullptr) variants.push_back(&subject);
    // The others must not make up for a variant that has only been lost sight of.
    if (subject.unresolved && subject.unresolved->retryable()) unsure.insert(model);
  }
  for (const auto& [model, variants] : models) {
    ByDemand& scaler = by_demand_.get(model, client_, model);
    if (!variants.empty() && !unsure.contains(model)) scaler.size(variants, round);
  }
}

// Every endpoint shares the gateways, so they get the most that any spec asks for.
void Controller::size_gateways(const Round& round) {
  const std::vector<kube::Object> endpoints = endpoints_.find("sizing gateways");
  if (options_.gateways.empty() || (endpoints.empty() && !has_sized_gateways_)) return;
  Subject highest{.reference = {.kind = "Deployment", .key = {options_.own_ns, options_.gateways}},
                  .replicas = options_.least_gateways};
  highest.target = resolve(highest.reference, round, highest.unresolved);
  const auto is_rival = [&](const kube::Object& other) {
    return api::read_scale_target(*other).identity() == highest.reference.identity();
  };
  if (highest.target == nullptr || std::ranges::any_of(rivals_.all(), is_rival)) return;
  std::set<std::pair<std::string, std::string>> faults;
  for (const kube::Object& endpoint : endpoints) {
    Subject subject{.object = endpoint,
                    .scaling = api::read_auto_scaling(at(*endpoint, "spec.intelligentRoutingSpec.autoScalingSpec")),
                    .target = highest.target};
    subject.scaling.least = std::max(subject.scaling.least, 1);
    drop_unusable_triggers(subject, options_.grants, by_endpoint_name_);
    if (!subject.scaling.triggers.empty()) {
      by_triggers_.get("gateways " + uid_of(*endpoint)).size(subject, round, by_endpoint_name_);
    }
    subject.replicas = subject.replicas.value_or(subject.scaling.least);
    if (!subject.blind_spot.empty()) subject.faults.push_back(subject.blind_spot);
    for (const std::string& fault : subject.faults) {
      if (!gateway_faults_.contains(*faults.emplace(uid_of(*endpoint), fault).first)) {
        kube::record_event(client_, *endpoint, kube::Severity::warning, "CannotScaleGateways", fault);
      }
    }
    if (subject.replicas > highest.replicas) highest = std::move(subject);
  }

  gateway_faults_ = std::move(faults);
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

void Controller::share_gpus(std::vector<Subject>& subjects, TimePoint now) {
  std::vector<scaling::GpuUser> users;
  for (const Subject& subject : subjects) {
    if (!subject.replicas || !subject.rival.empty()) continue;
    const Census& census = subject.target->census();
    const std::string& ns = namespace_of(*subject.object);
    const int priority = subject.settings.priority;
    const bool is_granted = options_.grants.check(ns, "priorities", std::to_string(priority)).has_value();
    users.push_back({.name = subject.reference.identity(),
                     .model = ObjectKey{ns, subject.model}.text(),
                     .ns = ns,
                     .accelerator = subject.endpoint
                                        ? text_at_or(*subject.endpoint, "spec.instanceType", accelerator_of(subject))
                                        : accelerator_of(subject),
                     .gpus = census.gpus,
                     .priority = priority,
                     .outward_priority = is_granted ? priority : std::min(priority, 0),
                     .least = subject.scaling.least,
                     .needed = subject.needed,
                     .placed = census.placed,
                     .unplaced = census.lacking_gpus,
                     .leaving = census.leaving,
                     .has_waiting_requests = subject.has_waiting_requests});
  }
  const std::map<std::string, scaling::Ceiling> ceilings = gpus_.share(users, now);
  for (Subject& subject : subjects) {
    const auto ceiling = ceilings.find(subject.reference.identity());
    if (ceiling == ceilings.end() || subject.replicas <= ceiling->second.replicas) continue;
    // Another tenant's names are not this one's business.
    const bool is_neighbour = ceiling->second.taker.starts_with(namespace_of(*subject.object) + '/');
    subject.replicas = ceiling->second.replicas;
    subject.reason = "GaveUpGpus";
    subject.explanation = fmt::format("{} has waiting requests and no GPU; this model needs {} and has the priority {}",
                                      is_neighbour ? ceiling->second.taker : "a model in another namespace",
                                      subject.needed, subject.settings.priority);
  }
}

void Controller::act(Subject& subject, TimePoint now) {
  Ledger& ledger = ledgers_.at(uid_of(*subject.object));
  if (!subject.replicas) return;
  const int before = subject.target->desired();
  const bool is_news = std::exchange(ledger.replicas, subject.replicas) != subject.replicas;
  if (subject.replicas == before) ledger.write_fault.clear();
  if (subject.replicas == before ||
      (subject.rival.empty() ? now < ledger.retry_at : !is_news || !subject.is_variant())) {
    return;
  }

  if (subject.rival.empty()) {
    const Result<> resized =
        subject.target->resize(*subject.replicas, [&](const Json& pod) { return subject.worth[name_of(pod)]; });
    ledger.write_fault = resized ? "" : resized.error().text();
    if (!resized) ledger.retry_at = now + retry_interval;
    if (!resized) return;
  }
  ledger.decision = fmt::format("from {} to {}: {}", before, *subject.replicas, subject.explanation);
  ++ledger.changes[{*subject.replicas > before ? "up" : "down", subject.reason}];
  log::info("{}: {} {}", key_of(*subject.object).text(), subject.reason, ledger.decision);
  kube::record_event(client_, *subject.object, kube::Severity::normal,
                     subject.rival.empty() ? subject.reason : "Recommended", ledger.decision);
}

Result<> Controller::update_variant(const Subject& subject, const Ledger& ledger) const {
  Json updated = *subject.object;
  const kube::Resource resource = variants_.resource_of(updated);
  updated["status"] = render_variant_status(subject, ledger, WallClock::now());
  if (updated["status"] != at(*subject.object, "status")) TRY(client_.replace(resource, updated, "status"));
  // Gateways tell by these which InferencePool the variant would bring pods to.
  const std::string labels = subject.target == nullptr || subject.endpoint ? "" : to_text(subject.target->pod_labels());
  if (labels.empty() || labels == annotation_of(updated, api::pod_labels_annotation)) return {};
  TRY(client_.merge_patch(resource, key_of(updated),
                          {{"metadata", {{"annotations", {{api::pod_labels_annotation, labels}}}}}}));
  return {};
}

void Controller::report(const std::vector<Subject>& subjects, const Orders& orders,
                        const std::set<ObjectKey>& fallen_asleep) {
  std::map<ObjectKey, std::optional<Condition>> conditions;
  for (const Subject& subject : subjects) {
    const Ledger& ledger = ledgers_.at(uid_of(*subject.object));
    const bool is_duplicate = subject.unresolved && subject.unresolved->code == Code::already_exists;
    if (subject.endpoint && !is_duplicate) conditions[key_of(*subject.endpoint)] = endpoint_condition(subject, ledger);
    const bool is_unknown = subject.unresolved ? subject.unresolved->retryable() : !subject.replicas;
    if (!subject.is_variant() || is_unknown) continue;
    const Result<> written = update_variant(subject, ledger);
    if (!written) log::debug("cannot update {}: {}", key_of(*subject.object).text(), written.error().text());
  }
  for (const kube::Object& rival : orders.rivals) {
    const api::ScaleTarget target = api::read_scale_target(*rival);
    // One that scales the endpoint itself does so through spec.replicas.
    if (target.kind != "Deployment" || !orders.find_endpoint(target.key)) continue;
    conditions.try_emplace(target.key, left_to(fmt::format("the {} {}", text_at(*rival, "kind"), name_of(*rival))));
  }
  for (const ObjectKey& endpoint : std::exchange(reviewed_, {})) conditions.try_emplace(endpoint);
  for (const auto& [endpoint, condition] : conditions) {
    if (condition && !fallen_asleep.contains(endpoint)) reviewed_.insert(endpoint);
  }
  board_.post(conditions, write_gauges(subjects, ledgers_, rounds_));
}

}  // namespace davit::controllers::autoscale
