#include "standalone/deployments/controller.hpp"

#include "api/child_names.hpp"
#include "api/endpoint.hpp"
#include "kube/selector.hpp"
#include "standalone/deployments/plan.hpp"

namespace davit::standalone {
namespace {

Json new_pod(const api::Deployment& deployment) {
  const std::string hash = template_hash(deployment);
  Json pod = deployment.spec.pod_template;
  place_at(pod, "metadata.generateName") =
      fmt::format("{}-{}-", api::name_prefix(deployment.metadata.key.name, 200), hash);
  pod["metadata"].erase("name");
  pod["metadata"].update({{"namespace", deployment.metadata.key.ns},
                          {"ownerReferences", Json::array({api::reference_to(deployment.metadata)})}});
  pod["metadata"]["labels"][template_label] = hash;
  return pod;
}

void keep_identity(api::ObjectMeta& object) {
  object.labels.clear();
  object.annotations.clear();
}

}  // namespace

DeploymentController::DeploymentController(const kube::Client& client)
    : client_(client),
      deployments_(client, kube::deployments,
                   {.on_change = [this](const api::ObjectMeta& deployment) { queue_.add(deployment.key); },
                    .trim = keep_identity}),
      pods_(client, kube::pods,
            {.on_change = [this](const api::ObjectMeta& pod) { queue_.add({pod.key.ns, pod.controller.name}); },
             .trim = keep_identity}),
      loop_(queue_, {.name = "deployment", .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) {
                       return reconcile(key);
                     }}) {}

// The caches only say when to look. The API is in this process, and a stale count of pods would start too many.
Result<> DeploymentController::reconcile(const ObjectKey& key) {
  Result<Json> object = client_.get(kube::deployments, key);
  if (!object) return kube::ignore_missing(object);
  const api::Deployment deployment = api::Deployment::read(*object);
  if (deployment.metadata.is_deleting()) return {};

  api::Pods pods;
  const auto keep_if_owned = [&](const Json& listed) {
    auto pod = std::make_shared<const api::Pod>(api::Pod::read(listed));
    if (pod->metadata.controller.uid == deployment.metadata.uid) pods.push_back(std::move(pod));
  };
  TRY(client_.list(kube::pods, {.ns = key.ns, .labels = kube::format_selector(deployment.spec.selector)},
                   keep_if_owned));

  const WallTime now = WallClock::now();
  RolloutPlan plan = plan_rollout(deployment, pods, now);
  if (plan.recheck) queue_.add(key, *plan.recheck);
  Result<> created;
  if (deployment.spec.replicas > max_pods_per_deployment) {
    created = fail(Code::invalid, "one machine runs at most {} replicas of a Deployment", max_pods_per_deployment)
                  .next_step("ask for fewer");
  }
  for (std::int64_t i = 0; i < plan.create && created; ++i) {
    if (const Result<Json> pod = client_.create(kube::pods, new_pod(deployment)); !pod) created = fail(pod.error());
  }
  for (const api::PodPtr& pod : plan.remove) {
    TRY(kube::ignore_missing(client_.remove(kube::pods, pod->metadata.key, {.uid = pod->metadata.uid})));
  }

  if (!created) {
    const std::string reason(created.error().code == Code::no_space ? api::disk_full_reason : "FailedCreate");
    plan.status["conditions"].push_back(api::write_condition({"ReplicaFailure", true, reason, created.error().text()},
                                                             deployment.status.conditions, now));
  }
  if (plan.status != at(*object, "status")) {
    (*object)["status"] = std::move(plan.status);
    TRY(client_.replace(kube::deployments, *object, "status"));
  }
  return failed_with(created, Code::invalid) ? Result<>() : created;
}

}  // namespace davit::standalone
