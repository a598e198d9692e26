#include "controllers/instance/controller.hpp"

#include <algorithm>

#include "controllers/instance/create_child.hpp"
#include "controllers/instance/render.hpp"
#include "controllers/instance/status.hpp"
#include "kube/events.hpp"

namespace davit::controllers::instance {
namespace {

// No Instance has this name.
const ObjectKey everything{.name = "all Instances"};
// For what no watch reports, such as a Secret that appears.
constexpr Duration waiting_interval = 2s;
constexpr Duration refused_interval = 30s;
// A node that refuses every pod must not be sent a new one at once.
constexpr Duration least_pod_age = 10s;

Strings index_by_artifact(const api::Instance& instance) {
  Strings terms;
  for (const ObjectKey& artifact : instance.artifacts()) terms.push_back(artifact.text());
  return terms;
}

}  // namespace

Controller::Controller(const kube::Client& client, Options options, const cache::ModelCacheIndex* cache_index)
    : client_(client),
      options_(std::move(options)),
      instances_(client, kube::instances,
                 {.on_change = [this](const api::Instance& instance) { queue_.add(instance.metadata.key); },
                  .index = index_by_artifact}),
      pods_(client, kube::pods,
            {.query = {.labels = std::string(instance_children_selector)},
             .on_change = [this](const api::Pod& pod) { queue_.add(pod.metadata.key); }}),
      services_(client, options_.has_nodes(), [this](const ObjectKey& key) { queue_.add(key); }),
      host_records_(client, options_.home_ns, [this](const ObjectKey& key) { queue_.add(key); }),
      settings_(client, options_.home_ns, [this] { queue_.add(everything); }),
      types_(client, options_, settings_, [this] { queue_.add(everything, 200ms); }),
      artifacts_(client, options_, instances_, cache_index,
                 [this](const api::ModelArtifact& artifact) {
                   for (const auto& user : instances_.find(artifact.metadata.key.text())) {
                     queue_.add(user->metadata.key);
                   }
                 }),
      backing_objects_(client, options_),
      loop_(queue_,
            {.name = "instance",
             .caches = informers(cache_index),
             .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) { return reconcile(key); }}) {}

std::vector<const kube::Informer*> Controller::informers(const cache::ModelCacheIndex* cache_index) const {
  std::vector<const kube::Informer*> all = types_.informers();
  all.insert(all.end(), {&instances_, &pods_, &services_.cache(), &host_records_.cache(), &artifacts_.cache()});
  if (cache_index != nullptr) std::ranges::copy(cache_index->informers(), std::back_inserter(all));
  return all;
}

Result<> Controller::reconcile(const ObjectKey& key) {
  if (key == everything) {
    for (const auto& each : instances_.all()) queue_.add(each->metadata.key);
    return {};
  }
  const auto instance = instances_.get(key);
  revisit_artifacts(key, instance.get());
  TRY(host_records_.keep_only(key, instance ? instance->metadata.uid : ""));
  if (!instance) return {};
  if (instance->metadata.is_deleting()) return update_status(*instance, {}, "");

  const bool is_stopped = instance->spec.stop;
  const api::PodPtr pod = pod_of(*instance);
  const Result<Sizing> sizing = size(*instance);
  Result<> outcome = admit(*instance);
  if (pod) {
    TRY(reconcile_pod(*instance, *pod));
  } else if (outcome && !is_stopped) {
    outcome = sizing ? start(*instance, *sizing) : fail(sizing.error());
  }
  if (failed_with(outcome, Code::unavailable)) return outcome;
  if (!outcome) queue_.add(key, outcome.error().code == Code::conflict ? waiting_interval : refused_interval);
  return update_status(*instance, outcome, sizing && !is_stopped ? sizing->ignored : "");
}

api::PodPtr Controller::pod_of(const api::Instance& instance) const {
  api::PodPtr pod = pods_.get(instance.metadata.key);
  return pod && pod->metadata.controller.uid == instance.metadata.uid ? std::move(pod) : nullptr;
}

Result<> Controller::reconcile_pod(const api::Instance& instance, const api::Pod& pod) {
  const api::ObjectMeta& metadata = pod.metadata;
  const Duration age = WallClock::now() - metadata.creation_timestamp;
  if (!instance.spec.stop && api::has_ended(pod) && age < least_pod_age) {
    queue_.add(metadata.key, least_pod_age - age);
  } else if (instance.spec.stop || api::has_ended(pod) ||
             metadata.annotation(revision_annotation) != revision_of(instance)) {
    if (!metadata.is_deleting()) {
      TRY(kube::ignore_missing(client_.remove(kube::pods, metadata.key, {.uid = metadata.uid})));
    }
  } else if (options_.has_nodes()) {
    TRY(services_.ensure(instance));
  }
  return {};
}

// An artifact has a finalizer for as long as it has a user.
void Controller::revisit_artifacts(const ObjectKey& key, const api::Instance* instance) {
  const std::vector<ObjectKey> now = instance == nullptr ? std::vector<ObjectKey>() : instance->artifacts();
  std::vector<ObjectKey> concerned = std::exchange(artifacts_used_[key], now);
  if (now.empty()) artifacts_used_.erase(key);
  if (concerned == now) return;
  concerned.insert(concerned.end(), now.begin(), now.end());
  for (const ObjectKey& artifact : concerned) artifacts_.revisit(artifact);
}

Result<> Controller::admit(const api::Instance& instance) const {
  const std::string& ns = instance.metadata.key.ns;
  if (ns == options_.home_ns || std::ranges::count(options_.closed_namespaces, ns) > 0) {
    return fail(Code::denied, "metadata.namespace: no Instance may run in {}", ns).next_step("choose another");
  }
  if (!instance.problem.empty()) return fail(Code::invalid, "{}", instance.problem);
  return host_records_.admit(instance, {settings_.is_on(privileged_setting), settings_.is_on(host_path_setting)});
}

Result<Sizing> Controller::size(const api::Instance& instance) const {
  const std::string& name = instance.spec.type;
  const auto type = types_.type(name);
  if (!type) {
    const std::string guess = did_you_mean(name, types_.names());
    return fail(Code::not_found, "spec.type: there is no InstanceType {}", name)
        .next_step("{}", guess.empty() ? "`davit get instancetypes` lists them" : guess);
  }
  const std::vector<api::NodePtr> nodes = types_.nodes_of(*type);
  if (nodes.empty()) return fail(Code::conflict, "waiting for a node of the type {}", name);
  return size_instance(instance, *type, nodes, settings_.is_on(overcommit_setting));
}

Result<> Controller::start(const api::Instance& instance, const Sizing& sizing) const {
  PodInputs inputs{instance, options_, sizing};
  if (const auto type = types_.type(instance.spec.type); !type || type->spec.inactive) {
    return fail(Code::conflict, "spec.type: waiting for {} to be active", instance.spec.type);
  }
  if (const std::string& name = instance.spec.node_name; !name.empty()) {
    const api::NodePtr node = types_.node(name);
    if (!node) {
      return fail(Code::not_found, "spec.nodeName: there is no node {}", name)
          .next_step("stop the Instance, and correct it");
    }
    inputs.hostname = node->metadata.label("kubernetes.io/hostname");
  }
  TRY(check_references(instance));
  for (const ObjectKey& artifact : instance.artifacts()) {
    inputs.models[artifact.name] = TRY(artifacts_.volume_for(artifact, sizing.placement));
  }
  const std::string& maker = sizing.hardware.manufacturer;
  if (options_.has_nodes() && !maker.empty() && client_.get(kube::runtime_classes, {.name = maker})) {
    inputs.runtime_class = maker;
  }
  inputs.service = TRY(services_.ensure(instance));
  TRY(create_child(client_, kube::pods, render_pod(inputs)));
  return {};
}

// A kubelet would wait for these too, but with the card taken, and with the reason only in an Event.
Result<> Controller::check_references(const api::Instance& instance) const {
  const auto require = [&](const std::string& name, const std::string& field,
                           const kube::Resource& resource) -> Result<> {
    if (name.empty() || !failed_with(client_.get(resource, {instance.metadata.key.ns, name}), Code::not_found)) {
      return {};
    }
    return fail(Code::conflict, "{}: waiting for {}, which does not exist", field, name);
  };
  TRY(require(instance.spec.ssh_public_key, "spec.sshPublicKey", kube::secrets));
  TRY(require(instance.spec.image_pull_secret, "spec.imagePullSecret", kube::secrets));
  TRY(require(instance.spec.workspace.claim, "spec.volume.persistent", kube::volume_claims));
  for (size_t i = 0; const api::InstanceVolume& volume : instance.spec.additional_volumes) {
    const std::string path = fmt::format("spec.additionalVolumes[{}]", i++);
    TRY(require(volume.claim, path + ".persistent", kube::volume_claims));
    TRY(require(volume.config_map, path + ".configMap", kube::config_maps));
    TRY(require(volume.secret, path + ".secret", kube::secrets));
  }
  return {};
}

Result<> Controller::update_status(const api::Instance& instance, const Result<>& outcome,
                                   const std::string& note) const {
  const api::PodPtr pod = pod_of(instance);
  const bool names_node = pod && !pod->spec.node_name.empty();
  const Json status =
      render_status(instance, {.pod = pod,
                               .service = services_.find(instance),
                               .node = types_.node(names_node ? pod->spec.node_name : name_of(options_.machine)),
                               .not_ready = outcome ? std::nullopt : std::optional(outcome.error()),
                               .note = note,
                               .static_address = settings_.text(static_address_setting),
                               .wildcard_domain = settings_.text(wildcard_setting)});
  if (status == instance.stored.status()) return {};
  TRY(client_.replace(kube::instances, instance.stored.with_status(status), "status"));
  if (const std::string& phase = text_at(status, "phase"); phase == "Refused") {
    kube::record_event(client_, instance.metadata, kube::Severity::warning, phase, text_at(status, "phaseMessage"));
  }
  return {};
}

}  // namespace davit::controllers::instance
