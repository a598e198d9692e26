#include "controllers/instance/controller.hpp"

#include <algorithm>

#include "api/instance_rules.hpp"
#include "api/pod.hpp"
#include "base/encoding.hpp"
#include "controllers/children.hpp"
#include "controllers/instance/host_key.hpp"
#include "controllers/instance/render.hpp"
#include "controllers/instance/status.hpp"
#include "http/address.hpp"
#include "kube/events.hpp"

namespace davit::controllers::instance {
namespace {

const kube::Resource runtime_classes{"node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false};
// No Instance has this name.
const ObjectKey everything{.name = "all Instances"};
// For what no watch reports, such as a Secret that appears.
constexpr Duration waiting_interval = 2s;
constexpr Duration refused_interval = 30s;
// A node that refuses every pod must not be sent a new one at once.
constexpr Duration least_pod_age = 10s;

// Null unless the cache has one of the Instance's name that is its own.
Json child_in(const kube::Cache& cache, const Json& instance) {
  const kube::Object child = cache.get(key_of(instance));
  return child && text_at(controller_of(*child), "uid") == uid_of(instance) ? *child : Json();
}

// The watch may lag, and the name may be another's.
Result<Json> create_child(const kube::Client& client, const kube::Resource& resource, const Json& wanted) {
  Result<Json> made = client.create(resource, wanted);
  if (!failed_with(made, Code::already_exists)) return made;
  Json live = TRY(client.get(resource, key_of(wanted)));
  const Json& owner = controller_of(live);
  if (text_at(owner, "uid") == text_at(controller_of(wanted), "uid")) return live;
  if (text_at(owner, "kind") == kube::instances.kind) {
    return fail(Code::conflict, "the {} of an earlier Instance is still being removed", resource.kind);
  }
  return fail(Code::already_exists, "metadata.name: a {} called {} exists already", resource.kind, name_of(wanted))
      .next_step("remove it, or choose another name");
}

int choose_port(std::set<int>& taken) {
  constexpr int first_node_port = 30'000;
  int port = first_node_port;
  while (port < UINT16_MAX &&
         (!taken.insert(port).second || !http::listen_on({"127.0.0.1", static_cast<std::uint16_t>(port)}))) {
    ++port;
  }
  return port;
}

}  // namespace

Controller::Controller(const kube::Client& client, Options options, const cache::Catalogue* catalogue)
    : client_(client),
      options_(std::move(options)),
      instances_(client, kube::instances,
                 {.on_change = [this](const Json& instance) { queue_.add(key_of(instance)); }, .index = artifacts_of}),
      pods_(client, kube::pods,
            {.query = {.labels = std::string(instance_children_selector)},
             .on_change = [this](const Json& pod) { queue_.add(key_of(pod)); }}),
      services_(client, kube::services,
                {.query = {.labels = std::string(instance_children_selector)},
                 .on_change = [this](const Json& service) { queue_.add(key_of(service)); }}),
      host_records_(client, options_.home_ns, [this](const ObjectKey& key) { queue_.add(key); }),
      settings_(client, options_.home_ns, [this] { queue_.add(everything); }),
      types_(client, options_, settings_, [this] { queue_.add(everything, 200ms); }),
      artifacts_(client, options_, instances_, catalogue,
                 [this](const Json& artifact) {
                   for (const kube::Object& user : instances_.find(key_of(artifact).text())) queue_.add(key_of(*user));
                 }),
      backing_objects_(client, options_),
      loop_(queue_,
            {.name = "instance",
             .caches = watches(catalogue),
             .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) { return reconcile(key); }}) {}

std::vector<const kube::Cache*> Controller::watches(const cache::Catalogue* catalogue) const {
  std::vector<const kube::Cache*> all = types_.watches();
  all.insert(all.end(), {&instances_, &pods_, &services_, &host_records_.cache(), &artifacts_.cache()});
  if (catalogue != nullptr) std::ranges::copy(catalogue->watches(), std::back_inserter(all));
  return all;
}

Result<> Controller::reconcile(const ObjectKey& key) {
  if (key == everything) {
    for (const kube::Object& each : instances_.all()) queue_.add(key_of(*each));
    return {};
  }
  const kube::Object instance = instances_.get(key);
  revisit_artifacts(key, instance);
  TRY(host_records_.keep_only(key, instance ? uid_of(*instance) : ""));
  if (!instance) return {};
  if (is_deleting(*instance)) return report(*instance, {}, "");

  const Json pod = child_in(pods_, *instance);
  const bool is_stopped = flag_at(*instance, "spec.stop");
  const Result<Sizing> sizing = size(*instance);
  Result<> outcome = admit(*instance);
  if (pod.is_null()) {
    if (outcome && !is_stopped) outcome = sizing ? start(*instance, *sizing) : fail(sizing.error());
  } else if (const Duration age =
                 WallClock::now() - parse_time(text_at(pod, "metadata.creationTimestamp")).value_or(WallTime());
             !is_stopped && api::has_ended(pod) && age < least_pod_age) {
    queue_.add(key, least_pod_age - age);
  } else if (is_stopped || api::has_ended(pod) || annotation_of(pod, revision_annotation) != revision_of(*instance)) {
    if (!is_deleting(pod)) TRY(kube::ignore_missing(client_.remove(kube::pods, key, {.uid = uid_of(pod)})));
  } else if (options_.has_nodes()) {
    TRY(ensure_service(*instance));
  }
  if (failed_with(outcome, Code::unavailable)) return outcome;
  if (!outcome) queue_.add(key, outcome.error().code == Code::conflict ? waiting_interval : refused_interval);
  return report(*instance, outcome, sizing && !is_stopped ? sizing->ignored : "");
}

// An artifact has a finalizer for as long as it has a user.
void Controller::revisit_artifacts(const ObjectKey& key, const kube::Object& instance) {
  const Strings now = instance ? artifacts_of(*instance) : Strings();
  Strings concerned = std::exchange(artifacts_used_[key], now);
  if (now.empty()) artifacts_used_.erase(key);
  if (concerned == now) return;
  concerned.insert(concerned.end(), now.begin(), now.end());
  for (const std::string& name : concerned) artifacts_.revisit({key.ns, std::string(cut(name, '/').second)});
}

Result<> Controller::admit(const Json& instance) const {
  const std::string& ns = namespace_of(instance);
  if (ns == options_.home_ns || std::ranges::count(options_.closed_namespaces, ns) > 0) {
    return fail(Code::denied, "metadata.namespace: no Instance may run in {}", ns).next_step("choose another");
  }
  api::Problems problems;
  api::check_instance_kind(api::kind_called("Instance"), instance, problems);
  if (!problems.empty()) return fail(Code::invalid, "{}", problems.front().text());
  return host_records_.admit(instance, {settings_.is_on(privileged_setting), settings_.is_on(host_path_setting)});
}

Result<Sizing> Controller::size(const Json& instance) const {
  const std::string& name = text_at(instance, "spec.type");
  const kube::Object type = types_.type(name);
  if (!type) {
    const std::string guess = did_you_mean(name, types_.names());
    return fail(Code::not_found, "spec.type: there is no InstanceType {}", name)
        .next_step("{}", guess.empty() ? "`davit get instancetypes` lists them" : guess);
  }
  const std::vector<kube::Object> nodes = types_.nodes_of(*type);
  if (nodes.empty()) return fail(Code::conflict, "waiting for a node of the type {}", name);
  return size_instance(instance, *type, nodes, settings_.is_on(overcommit_setting));
}

Result<> Controller::start(const Json& instance, const Sizing& sizing) const {
  PodInputs inputs{instance, options_, sizing};
  if (const kube::Object type = types_.type(text_at(instance, "spec.type")); !type || flag_at(*type, "spec.inactive")) {
    return fail(Code::conflict, "spec.type: waiting for {} to be active", text_at(instance, "spec.type"));
  }
  if (const std::string& name = text_at(instance, "spec.nodeName"); !name.empty()) {
    const kube::Object node = types_.node(name);
    if (!node) {
      return fail(Code::not_found, "spec.nodeName: there is no node {}", name)
          .next_step("stop the Instance, and correct it");
    }
    inputs.hostname = label_of(*node, "kubernetes.io/hostname");
  }
  TRY(check_references(instance));
  for (const std::string& artifact : artifacts_of(instance)) {
    const std::string name(cut(artifact, '/').second);
    inputs.models[name] = TRY(artifacts_.volume_for({namespace_of(instance), name}, sizing.placement));
  }
  const std::string& maker = sizing.hardware.manufacturer;
  if (options_.has_nodes() && !maker.empty() && client_.get(runtime_classes, {.name = maker})) {
    inputs.runtime_class = maker;
  }
  inputs.service = TRY(ensure_service(instance));
  TRY(create_child(client_, kube::pods, render_pod(inputs)));
  return {};
}

// A kubelet would wait for these too, but with the card taken, and with the reason only in an Event.
Result<> Controller::check_references(const Json& instance) const {
  const auto require = [&](const Json& holder, const std::string& path, const char* field,
                           const kube::Resource& resource) -> Result<> {
    const std::string& name = text_at(at(holder, field), "name");
    if (name.empty() || !failed_with(client_.get(resource, {namespace_of(instance), name}), Code::not_found)) return {};
    return fail(Code::conflict, "{}.{}: waiting for {}, which does not exist", path, field, name);
  };
  TRY(require(at(instance, "spec"), "spec", "sshPublicKey", kube::secrets));
  TRY(require(at(instance, "spec"), "spec", "imagePullSecret", kube::secrets));
  TRY(require(at(instance, "spec.volume"), "spec.volume", "persistent", kube::volume_claims));
  for (size_t i = 0; const Json& volume : list_at(instance, "spec.additionalVolumes")) {
    const std::string path = fmt::format("spec.additionalVolumes[{}]", i++);
    TRY(require(volume, path, "persistent", kube::volume_claims));
    TRY(require(volume, path, "configMap", kube::config_maps));
    TRY(require(volume, path, "secret", kube::secrets));
  }
  return {};
}

// It is the Instance's and not the pod's, so its node ports outlast a stop.
Result<Json> Controller::ensure_service(const Json& instance) const {
  Json service = child_in(services_, instance);
  if (!service.is_null() || ports_of(instance).empty()) return service;
  const std::string host_key = at(instance, "spec").contains("sshPublicKey") ? TRY(ensure_host_key(instance)) : "";
  std::set<int> taken;
  std::function<int()> choose;
  if (!options_.has_nodes()) {
    for (const Json& other : TRY(client_.list(kube::services, {}))) {
      for (const Json& port : list_at(other, "spec.ports")) {
        taken.insert(static_cast<int>(integer_at(port, "nodePort")));
      }
    }
    choose = [&] { return choose_port(taken); };
  }
  return create_child(client_, kube::services, render_service(instance, host_key, choose));
}

Result<std::string> Controller::ensure_host_key(const Json& instance) const {
  const Json content{{"data", {{"key", to_base64(TRY(make_host_key()))}}}};
  const Json secret =
      TRY(create_child(client_, kube::secrets, child_of(instance, kube::secrets, host_key_secret(instance), content)));
  return public_half_of(from_base64(text_at(secret, "data.key")).value_or(""));
}

Result<> Controller::report(const Json& instance, const Result<>& outcome, const std::string& note) const {
  StatusInputs inputs{.pod = child_in(pods_, instance),
                      .service = child_in(services_, instance),
                      .node = nullptr,
                      .obstacle = outcome ? std::nullopt : std::optional(outcome.error()),
                      .note = note,
                      .static_address = settings_.text(static_address_setting),
                      .wildcard_domain = settings_.text(wildcard_setting)};
  if (const kube::Object node = types_.node(text_at_or(inputs.pod, "spec.nodeName", name_of(options_.machine)))) {
    inputs.node = *node;
  }
  Json updated = instance;
  updated["status"] = render_status(instance, inputs);
  if (updated == instance) return {};
  TRY(client_.replace(kube::instances, updated, "status"));
  const std::string& phase = text_at(updated, "status.phase");
  if (phase == "Refused") {
    kube::record_event(client_, instance, kube::Severity::warning, phase, text_at(updated, "status.phaseMessage"));
  }
  return {};
}

}  // namespace davit::controllers::instance
