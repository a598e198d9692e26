#include "controllers/cache/controller.hpp"

#include "api/instance_rules.hpp"
#include "controllers/children.hpp"
#include "kube/events.hpp"
#include "kube/finalizers.hpp"

namespace davit::controllers::cache {
namespace {

// Changes come in bursts, one from each node.
constexpr Duration debounce = 30ms;

std::string uri_of(const Json& service) {
  std::string uri = text_at(service, "spec.model.uri");
  for (const auto& [name, implementation] : members_at(service, "spec.predictor")) {
    if (uri.empty()) uri = text_at(implementation, "storageUri");
  }
  return uri;
}

// What configures a service's engine. KServe's kinds keep their containers in many places.
void collect_engine_words(const Json& spec, Strings& words) {
  if (!spec.is_structured()) return;
  for (const char* text : {"image", "modelFormat.name"}) words.push_back(text_at(spec, text));
  for (const char* list : {"command", "args"}) std::ranges::move(strings_at(spec, list), std::back_inserter(words));
  for (const Json& variable : list_at(spec, "env")) {
    words.push_back(fmt::format("{}={}", text_at(variable, "name"), text_at(variable, "value")));
  }
  for (const Json& part : spec) collect_engine_words(part, words);
}

void trim_user(Json& user) {
  drop_last_applied(user);
  Strings words;
  collect_engine_words(at(user, "spec"), words);
  std::erase(words, "");
  user["spec"] = {{"model", {{"uri", uri_of(user)}}}, {"args", words}};
  user.erase("status");
}

std::vector<kube::Resource> users_kinds(const Options& options) {
  std::vector kinds{kube::deployments, kube::pods};
  if (options.serves_artifacts) kinds.push_back({std::string(api::instance_group), kube::model_artifacts.kind});
  return kinds;
}

Strings index_user(const Json& user) { return {api::cache_used_by(user).text()}; }

Json entry_for(const api::ModelCache& cache, const std::string& group) {
  Json entry{{"modelName", cache.key.name}, {"sourceModelUri", cache.uri}, {"nodeGroup", group}};
  set_unless_empty(entry, "namespace", cache.key.ns);
  set_unless_empty(entry, "serviceAccountName", cache.account);
  // Its parameters may hold a key, and a LocalModelNode is no Secret.
  if (!text_at(cache.storage, "key").empty()) entry["storage"]["key"] = text_at(cache.storage, "key");
  return entry;
}

}  // namespace

void Controller::Plan::note(Result<> each) {
  if (!each && each.error().code != Code::not_found) outcome = std::move(each);
}

Controller::Controller(const kube::Client& client, Options options, Catalogue& catalogue)
    : client_(client),
      options_(std::move(options)),
      catalogue_(catalogue),
      subscription_(catalogue.subscribe(on_change())),
      local_nodes_(client, kube::local_model_nodes, {.on_change = on_change()}),
      services_(client, kube::only_if(options_.has_nodes, kube::kserve_services),
                {.on_change = on_change(), .index = index_user, .trim = trim_user}),
      workloads_(client, users_kinds(options_),
                 {.query = {.labels = std::string(api::cache_label)},
                  .on_change = on_change(),
                  .index = index_user,
                  .trim = trim_user}),
      credentials_(client, options_, catalogue.listings(), on_change()),
      volumes_(options_.has_nodes ? std::make_unique<Volumes>(client, on_change()) : nullptr),
      loop_(queue_,
            {.name = "the model caches",
             .caches = watches(),
             .reconcile = [this](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) { return reconcile(); }}) {
  queue_.add({});
}

std::function<void(const Json&)> Controller::on_change() {
  return [this](const Json& /*object*/) { queue_.add({}, debounce); };
}

std::vector<const kube::Cache*> Controller::watches() const {
  std::vector<const kube::Cache*> all{&local_nodes_};
  for (const auto& more : {catalogue_.watches(), services_.caches(), workloads_.caches(), credentials_.watches(),
                           volumes_ ? volumes_->watches() : std::vector<const kube::Cache*>()}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

Result<> Controller::reconcile() {
  Plan plan = start_plan();
  for (const kube::Object& service : services_.all()) plan.note(label_service(*service));

  std::vector<api::ModelCache> living;
  for (const kube::Object& object : catalogue_.caches().all()) {
    const api::ModelCache cache = api::read_cache(*object);
    Observed observed = observe(cache, plan);
    if (is_deleting(*object) && observed.users.empty()) {
      plan.note(kube::set_finalizer(client_, catalogue_.caches().resource_of(*object), *object, false));
      continue;
    }
    living.push_back(cache);
    if (const Result<api::DownloadCredentials> credentials = credentials_.ensure(cache)) {
      observed.refusal = credentials->refusal;
    } else {
      observed.refusal = "cannot tell the agents of it: " + credentials.error().text();
    }
    queue_.add({}, observed.refusal.empty() ? CredentialSecrets::lifetime : CredentialSecrets::refusal_lifetime);
    if (const Result<> kept = ensure_claims(cache, observed); !kept) {
      if (!kept.error().retryable()) observed.claim_error = kept.error().text();
      plan.note(kept);
    }
    // Agents find each other in the status, so it is written before any of them is told to begin.
    plan.note(report(*object, observed, plan));
    for (const auto& [node, group] : observed.placement) {
      plan.models[node].push_back(entry_for(cache, group));
      if (state_on(plan.nodes.at(node), cache) != api::copy_state::downloaded) continue;
      plan.holder_labels[node].insert(fmt::format("{}{}", api::holder_label_prefix, cache.copy_name()));
    }
  }

  for (const kube::Object& node : catalogue_.nodes()) plan.note(update_node(*node, plan));
  for (const kube::Object& local : local_nodes_.all()) {
    if (plan.models.contains(name_of(*local))) continue;
    plan.note(kube::ignore_missing(client_.remove(kube::local_model_nodes, key_of(*local), {.uid = uid_of(*local)})));
  }
  for (const kube::Object& group : catalogue_.groups().all()) {
    const Json status = render_group_status(name_of(*group), plan.members[name_of(*group)], plan.nodes);
    if (status == at(*group, "status")) continue;
    if (!options_.has_nodes && at(*group, "status").is_null()) {
      kube::record_event(client_, *group, kube::Severity::normal, "OneMachine",
                         "persistentVolumeSpec and persistentVolumeClaimSpec have no effect here: this machine is the "
                         "group's one node, and keeps models in its data folder");
    }
    plan.note(kube::ignore_missing(client_.merge_patch(kube::node_groups, key_of(*group), {{"status", status}})));
  }
  plan.note(credentials_.keep_only(living));
  if (volumes_) plan.note(volumes_->end_round());
  return plan.outcome;
}

Controller::Plan Controller::start_plan() const {
  Plan plan;
  for (const kube::Object& group : catalogue_.groups().all()) {
    Strings& members = plan.members[name_of(*group)];
    for (const kube::Object& node : catalogue_.members_of(*group)) {
      const kube::Object local = local_nodes_.get(key_of(*node));
      members.push_back(name_of(*node));
      plan.nodes[name_of(*node)] = {condition_holds(*node, "Ready"), local,
                                    local ? api::NodeReport::read(*local) : api::NodeReport()};
      plan.models[name_of(*node)];
    }
  }
  return plan;
}

// KServe's webhook does this too, but only when a service is written, and whether or not any node has the model.
Result<> Controller::label_service(const Json& service) const {
  const std::optional<Match> match =
      catalogue_.match({.user = service,
                        .uri = uri_of(service),
                        .marked = service,
                        .needs_copy = true,
                        .needs = weights::needs_of(strings_at(service, "spec.args"), "/mnt/models")});
  Json wanted{{"labels", {{api::cache_label, nullptr}, {api::cache_namespace_label, nullptr}}},
              {"annotations", {{api::cache_uri_annotation, nullptr}, {api::cache_claim_annotation, nullptr}}}};
  if (match) wanted.update(match->marks(match->claim()), true);
  Json marked = at(service, "metadata");
  marked.merge_patch(wanted);
  const auto is_same = [&](const char* part) {
    return members_at(marked, part) == members_at(at(service, "metadata"), part);
  };
  if (is_deleting(service) || (is_same("labels") && is_same("annotations"))) return {};
  TRY(client_.merge_patch(services_.resource_of(service), key_of(service), {{"metadata", wanted}}));
  return {};
}

Observed Controller::observe(const api::ModelCache& cache, const Plan& plan) const {
  Observed observed{.users = services_.find(cache.key.text()), .left_out = catalogue_.describe_left_out(cache)};
  std::ranges::move(workloads_.find(cache.key.text()), std::back_inserter(observed.users));
  for (const std::string& group : cache.groups) {
    if (!plan.members.contains(group)) {
      observed.missing_groups.push_back(group);
      continue;
    }
    for (const std::string& node : plan.members.at(group)) observed.placement.emplace(node, group);
  }
  return observed;
}

Result<> Controller::ensure_claims(const api::ModelCache& cache, const Observed& observed) {
  if (!volumes_) return {};
  std::map<ObjectKey, kube::Object> groups_by_claim;
  for (const kube::Object& user : observed.users) {
    const std::string& claim = annotation_of(*user, api::cache_claim_annotation);
    for (const std::string& name : cache.groups) {
      const kube::Object group = catalogue_.groups().get({.name = name});
      const Match match{cache, name};
      if (group && (claim == match.claim() || claim == match.endpoint_claim())) {
        groups_by_claim[{namespace_of(*user), claim}] = group;
      }
    }
  }
  Result<> outcome;
  for (const auto& [claim, group] : groups_by_claim) {
    if (Result<> kept = volumes_->ensure(claim, cache, *group); !kept) outcome = std::move(kept);
  }
  return outcome;
}

Result<> Controller::report(const Json& object, const Observed& observed, const Plan& plan) const {
  const kube::Resource resource = catalogue_.caches().resource_of(object);
  Json current = object;
  if (Json status = render_status(api::read_cache(object), observed, plan.nodes); status != at(object, "status")) {
    current["status"] = std::move(status);
    current = TRY(client_.replace(resource, current, "status"));
  }
  if (const Summary summary = summarise(object, observed, plan.nodes);
      summary.message != annotation_of(current, api::progress_annotation)) {
    const Json patch{{"metadata", {{"annotations", {{api::progress_annotation, summary.message}}}}}};
    current = TRY(client_.merge_patch(resource, key_of(object), patch));
    kube::record_event(client_, object, summary.is_warning ? kube::Severity::warning : kube::Severity::normal,
                       summary.reason, summary.message);
  }
  return kube::set_finalizer(client_, resource, current, !observed.users.empty());
}

Result<> Controller::update_node(const Json& node, Plan& plan) const {
  const std::string& name = name_of(node);
  if (const auto models = plan.models.find(name); models != plan.models.end()) {
    const kube::Object local = plan.nodes.at(name).local;
    if (!local || list_at(*local, "spec.localModels") != models->second) {
      Json wanted = kube::local_model_nodes.stub({.name = name});
      wanted["spec"]["localModels"] = models->second;
      TRY(client_.apply(kube::local_model_nodes, wanted, field_manager));
    }
  }
  if (!options_.has_nodes) return {};
  Json labels = Json::object();
  for (const std::string& label : plan.holder_labels[name]) {
    if (label_of(node, label).empty()) labels[label] = "true";
  }
  for (const auto& [label, value] : members_at(node, "metadata.labels")) {
    if (label.starts_with(api::holder_label_prefix) && !plan.holder_labels[name].contains(label)) {
      labels[label] = nullptr;
    }
  }
  if (!labels.empty()) TRY(client_.merge_patch(kube::nodes, key_of(node), {{"metadata", {{"labels", labels}}}}));
  return {};
}

}  // namespace davit::controllers::cache
