#include "controllers/endpoint/controller.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "controllers/binding.hpp"
#include "controllers/endpoint/caching.hpp"
#include "controllers/endpoint/delivery.hpp"
#include "controllers/endpoint/fetch_wait.hpp"
#include "controllers/endpoint/notices.hpp"
#include "controllers/endpoint/render.hpp"
#include "controllers/endpoint/status.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr std::string_view assignable_mark = "sagemaker.amazonaws.com/user-assignable";
// For what no watch reports: a mended service account or quota, a freed name, a pod that outstays its grace period.
constexpr Duration recheck_interval = 5s;

ObjectKey endpoint_of(const Json& child) {
  const std::string& ns = namespace_of(child);
  return {ns.empty() ? label_of(child, namespace_label) : ns, label_of(child, api::endpoint_label)};
}

Strings claimed_names(const Json& object) {
  Strings names{"model " + text_at(object, "spec.modelName")};
  if (const std::string& name = text_at(object, "spec.endpointName"); !name.empty()) {
    names.push_back("endpoint " + name);
  }
  return names;
}

void trim_pod(Json& pod) {
  pod["spec"] = {{"access", api::summarise_access(pod)}};
  for (const char* field : {"annotations", "ownerReferences"}) pod["metadata"].erase(field);
}

// Whether the user, and not time, must mend it.
bool is_verdict(const Error& error) { return !error.retryable(); }

}  // namespace

Controller::Controller(const kube::Client& client, Options options, exposure::Options exposing, ScalingBoard& board,
                       EngineKeys& keys, cache::Catalogue* catalogue)
    : client_(client),
      options_(std::move(options)),
      board_(board),
      catalogue_(catalogue),
      resolver_(client, [this](const ObjectKey& key) { queue_.add(key); }),
      endpoints_(client, kube::endpoints,
                 {.query = {.ns = options_.ns},
                  .on_change = std::bind_front(&Controller::on_endpoint_change, this),
                  .index = claimed_names,
                  .trim = drop_last_applied,
                  .is_packed = true}),
      pods_(client, kube::pods,
            {.query = children_query(),
             .on_change =
                 [this, &keys](const Json& pod) {
                   keys.consider(pod);
                   on_child_change(pod);
                   pods_due_.add(key_of(pod));
                 },
             .index = [](const Json& pod) { return Strings{endpoint_of(pod).text()}; },
             .trim = trim_pod}),
      deployments_(client, kube::deployments, children_query(), std::bind_front(&Controller::on_child_change, this)),
      companions_(watch_companions()),
      engine_watch_(client, pods_due_, endpoints_, pods_, board, keys,
                    [this](const ObjectKey& key) { queue_.add(key); }),
      capture_reports_(client, exposing.home_ns, [this](const ObjectKey& key) { queue_.add(key); }),
      exposure_(client, std::move(exposing), endpoints_, [this](const ObjectKey& key) { queue_.add(key); }),
      subscription_(catalogue == nullptr
                        ? nullptr
                        : catalogue->subscribe(std::bind_front(&Controller::on_catalogue_change, this))),
      loop_(queue_,
            {.name = "endpoint",
             .caches = watches(),
             .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) { return reconcile(key); },
             .workers = 4}) {
  board_.listen({{.on_condition = [this](const ObjectKey& key) { queue_.add(key); },
                  .on_stall = [this](const ObjectKey& pod) { pods_due_.add(pod); }}});
}

Controller::~Controller() { board_.listen({}); }

kube::Query Controller::children_query() const {
  return {.ns = options_.ns, .labels = std::string(api::endpoint_children_selector)};
}

std::map<std::string, Children> Controller::watch_companions() {
  std::vector resources{kube::services};
  if (options_.has_nodes) {
    resources.insert(resources.end(), {kube::disruption_budgets, kube::volume_claims, kube::network_policies});
  }
  if (options_.has_nodes && options_.ns.empty()) resources.push_back(kube::volumes);
  std::map<std::string, Children> companions;
  for (const kube::Resource& resource : resources) {
    companions.try_emplace(resource.kind, client_, resource, children_query(),
                           std::bind_front(&Controller::on_child_change, this));
  }
  return companions;
}

void Controller::on_endpoint_change(const Json& object) {
  queue_.add(key_of(object));
  const kube::Object present = endpoints_.get(key_of(object));
  const bool is_status_only =
      present && integer_at(object, "status.observedGeneration") == integer_at(*present, "metadata.generation");
  if (is_status_only) return;
  for (const kube::Object& rival : rivals_of(object)) {
    const bool shares_pool_only =
        namespace_of(*rival) == namespace_of(object) && text_at(*rival, "spec.endpointName").empty();
    if (!shares_pool_only || !condition_holds(*rival, "NamesClaimed")) queue_.add(key_of(*rival));
  }
}

void Controller::on_child_change(const Json& child) { queue_.add(endpoint_of(child)); }

// A change of nodes matters only where it changes a cache's status too.
void Controller::on_catalogue_change(const cache::Catalogue::Change& change) {
  if (change.kind == kube::nodes.kind) return;

  for (const ObjectKey& key : endpoints_.keys()) {
    const kube::Object endpoint = endpoints_.get(key);
    if (!endpoint) continue;
    const bool is_concerned = change.cache == nullptr
                                  ? !text_at(condition_of(*endpoint, "ModelCached"), "type").empty()
                                  : change.cache->rest_of(source_uri(api::read_endpoint(*endpoint).source)).has_value();
    if (is_concerned) queue_.add(key);
  }
}

std::vector<const kube::Informer*> Controller::watches() const {
  std::vector<const kube::Informer*> all =
      catalogue_ == nullptr ? std::vector<const kube::Informer*>() : catalogue_->informers();
  all.insert(all.end(), {&endpoints_, &pods_, &deployments_.cache()});
  return all;
}

Result<> Controller::reconcile(const ObjectKey& key) {
  const kube::Object object = endpoints_.get(key);
  const std::optional<exposure::Report> exposed = exposure_.consider(key, object);
  TRY(remove_volumes(key, object));
  if (!object || is_deleting(*object)) resolver_.forget(key);
  if (!object) crash_reports_.forget(key);
  if (!object) return {};
  TRY(remove_network_policy(*object));

  Observed observed{.deployment = deployments_.cache().get(key), .pods = pods_.find(key.text())};
  if (observed.deployment && text_at(controller_of(*observed.deployment), "uid") != uid_of(*object)) observed = {};
  crash_reports_.explain(*object, observed.pods);
  Attempt attempt{.memo = observed.deployment ? Memo::read(*observed.deployment) : Memo()};
  const Result<> outcome =
      is_deleting(*object) ? remove_deployment(*object, observed) : converge(*object, observed, attempt);
  if (!outcome && !is_verdict(outcome.error())) return outcome;
  if (!outcome) attempt.error = outcome.error();

  const bool may_be_mended_unseen = !outcome && outcome.error().code != Code::invalid;
  if (may_be_mended_unseen || is_deleting(*object)) queue_.add(key, recheck_interval);
  if (!attempt.memo.starved_since.empty() && attempt.memo.rejection.empty()) queue_.add(key, 1s);
  for (const kube::Object& pod : observed.pods) pods_due_.add(key_of(*pod));
  if (is_deleting(*object) && exposed && text_at(exposed->dns, "dnsHealth") == "Error") {
    attempt.error = Error{Code::denied, text_at(exposed->dns, "message")};
  }
  return report(*object, attempt, observed, exposed.value_or(exposure::Report::as_stated(*object)));
}

Result<> Controller::converge(const Json& object, Observed& observed, Attempt& attempt) {
  Inputs inputs = TRY(read_inputs(object, options_));
  observed.deployment = TRY(deployments_.find(inputs.endpoint.key, api::ObjectMeta::read(object)));
  if (observed.deployment && is_deleting(*observed.deployment)) {
    attempt.waiting_for = "the deleted Deployment to go";
    return {};
  }
  const Memo before = observed.deployment ? Memo::read(*observed.deployment) : Memo();
  Memo after = before;
  if (catalogue_ != nullptr) inputs.cache = find_cache(*catalogue_, inputs, before, count_serving(observed) > 0);
  const Result<std::string> resolved = resolver_.resolve(inputs, after);
  attempt.waiting_for = resolved.value_or("");
  // A pod names its commit, but only a claim for its file system, and can wait for the volume behind that.
  if (inputs.endpoint.source.type != api::ModelSource::Type::fsx && !TRY(resolved).empty()) return {};
  after = advance_rollout(std::move(after), inputs, observed, WallClock::now());
  if (inputs.spec("autoScalingSpec").is_object() || board_.condition_of(object)) after.replicas = Memo::autoscaled;
  if (after.replicas == Memo::autoscaled && !board_.is_posted()) queue_.add(key_of(object), 1s);
  if (after.wanted_revision() != before.wanted_revision()) TRY(check_service_account(inputs));

  // These come first, so that no pod starts before the policy that guards it.
  for (const Json& companion : render_companions(inputs)) {
    const auto children = companions_.find(text_at(companion, "kind"));
    if (children == companions_.end()) {
      return fail(Code::invalid,
                  "spec.modelSourceConfig: an fsx source needs a PersistentVolume, which an operator for one namespace "
                  "cannot make")
          .next_step("name a claim in a kubernetesVolume source");
    }
    TRY(children->second.ensure(companion, api::ObjectMeta::read(object)));
    if (children->first == kube::volumes.kind) {
      const ObjectKey claim{namespace_of(object), name_of(companion)};
      TRY(hasten_binding(client_, companions_.at(kube::volume_claims.kind).cache().get(claim),
                         children->second.cache().get(key_of(companion))));
    }
  }
  TRY(write_deployment(inputs, observed, before, after));
  attempt.memo = std::move(after);
  TRY(resolved);
  return {};
}

Result<> Controller::write_deployment(const Inputs& inputs, Observed& observed, const Memo& before, const Memo& after) {
  Json wanted = render_deployment(inputs, after);
  if (deployments_.is_current(wanted, observed.deployment)) return {};
  kube::Object live = observed.deployment;
  if (live) {
    // The count passes to a manager of its own even when it stays the same. The apply below would otherwise drop a
    // field that only it owns, and so reset the count.
    Json scale = kube::Resource{"autoscaling/v1", "Scale"}.stub(key_of(*live));
    scale["metadata"]["resourceVersion"] = version_of(*live);
    const bool is_unchanged = after.replicas == before.replicas || after.replicas == Memo::autoscaled;
    scale["spec"]["replicas"] = is_unchanged ? observed.desired_replicas() : after.replicas;
    live = std::make_shared<const Json>(TRY(client_.apply(kube::deployments, scale, api::scale_manager, "scale")));
  } else {
    wanted["spec"]["replicas"] = inputs.endpoint.initial_replicas;
  }
  observed.deployment = TRY(deployments_.write(std::move(wanted), live));
  if (after.in_place && !before.in_place) {
    kube::record_event(client_, inputs.object, kube::Severity::normal, "ReplacingInPlace",
                       "there is no room for an extra replica, so each stops before its successor starts");
  }
  return {};
}

Result<> Controller::check_service_account(const Inputs& inputs) const {
  const ObjectKey key{inputs.endpoint.key.ns, text_at(inputs.spec("kubernetes.serviceAccountName"))};
  const std::string_view field = "spec.kubernetes.serviceAccountName";
  if (key.name.empty()) return {};
  if (!options_.custom_service_accounts) {
    return fail(Code::invalid, "{}: custom service accounts are turned off", field)
        .next_step("an administrator can set the chart's customServiceAccounts");
  }
  if (key.ns == options_.own_ns) {
    return fail(Code::invalid, "{}: the accounts of Davit's own namespace cannot be used", field);
  }
  const Result<Json> account = client_.get(kube::service_accounts, key);
  if (!account) return fail(account.error()).within(field);
  if (label_of(*account, assignable_mark) == "true" || annotation_of(*account, assignable_mark) == "true") return {};
  return fail(Code::denied, "{}: {} has not opted in", field, key.name).next_step("label it {}=true", assignable_mark);
}

// The garbage collector would do this too, but only once other controllers' finalizers have let the endpoint go.
Result<> Controller::remove_deployment(const Json& object, const Observed& observed) const {
  const bool orphans = std::ranges::count(strings_at(object, "metadata.finalizers"), "orphan") > 0;
  if (orphans || !observed.deployment || is_deleting(*observed.deployment)) return {};
  return kube::ignore_missing(client_.remove(kube::deployments, key_of(object),
                                             {.propagation = "Foreground", .uid = uid_of(*observed.deployment)}));
}

// One that was made before policies were turned off.
Result<> Controller::remove_network_policy(const Json& object) const {
  const auto policies = companions_.find(kube::network_policies.kind);
  if (policies == companions_.end() || !options_.engine_peers.is_null()) return {};
  const kube::Object policy = policies->second.cache().get(key_of(object));
  if (!policy || text_at(controller_of(*policy), "uid") != uid_of(object)) return {};
  return kube::ignore_missing(client_.remove(kube::network_policies, key_of(*policy), {.uid = uid_of(*policy)}));
}

// Only the API object goes. The file system is the user's, and is retained.
Result<> Controller::remove_volumes(const ObjectKey& key, const kube::Object& object) const {
  const auto volumes = companions_.find(kube::volumes.kind);
  if (volumes == companions_.end()) return {};
  for (const kube::Object& volume : volumes->second.cache().all()) {
    if (endpoint_of(*volume) != key || is_deleting(*volume) || label_of(*volume, owner_label).empty()) continue;
    const bool is_wanted =
        object && label_of(*volume, owner_label) == uid_of(*object) && text_at(*volume, "status.phase") != "Released";
    if (!is_wanted) TRY(kube::ignore_missing(client_.remove(kube::volumes, key_of(*volume), {.uid = uid_of(*volume)})));
  }
  return {};
}

std::vector<kube::Object> Controller::rivals_of(const Json& object) const {
  std::vector<kube::Object> rivals;
  for (const std::string& name : claimed_names(object)) {
    std::ranges::move(endpoints_.find(name), std::back_inserter(rivals));
  }
  return rivals;
}

Result<> Controller::report(const Json& object, const Attempt& attempt, const Observed& observed,
                            exposure::Report exposed) {
  const WallTime now = WallClock::now();
  Findings findings{.state = is_deleting(object) ? judge_deletion(attempt, observed, now)
                                                 : judge_deployment(object, attempt, observed),
                    .notices = collect_notices(object, options_, attempt, observed, rivals_of(object)),
                    .metrics_error = engine_watch_.error_of(observed.pods),
                    .exposed = std::move(exposed)};
  if (const std::optional<std::string> wait = find_fetch_wait(client_, observed.pods)) {
    if (!wait->empty()) findings.state.message += "; the download is " + *wait;
    queue_.add(key_of(object), recheck_interval);
  }
  if (api::read_capture(at(object, "spec"))) findings.notices.push_back(capture_reports_.condition_of(key_of(object)));
  if (const auto autoscaling = board_.condition_of(object)) findings.notices.push_back(*autoscaling);
  Json updated = object;
  updated["status"] = render_status(object, findings, observed, now);
  if (updated["status"] == at(object, "status")) return {};
  TRY(client_.replace(kube::endpoints, updated, "status"));

  const State& state = findings.state;
  if (state.name == text_at(object, "status.state") &&
      state.reason == text_at(condition_of(object, state.name), "reason")) {
    return {};
  }
  const bool failed = state.name.ends_with("Failed");
  log::write(failed ? log::Level::warning : log::Level::info,
             fmt::format("{}: {}: {}", key_of(object).text(), state.name, state.message));
  if (state.name != text_at(object, "status.state")) {
    kube::record_event(client_, object, failed ? kube::Severity::warning : kube::Severity::normal, state.name,
                       cut(state.message, '\n').first);
  }
  return {};
}

}  // namespace davit::controllers::endpoint
