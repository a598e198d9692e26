#include "standalone/deployments/controller.hpp"

#include "api/endpoint.hpp"
#include "kube/selector.hpp"
#include "standalone/deployments/plan.hpp"

namespace davit::standalone {
namespace {

Json new_pod(const Json& deployment) {
  const std::string hash = template_hash(deployment);
  Json pod = at(deployment, "spec.template");
  place_at(pod, "metadata.generateName") = fmt::format("{}-{}-", name_of(deployment).substr(0, 200), hash);
  pod["metadata"].erase("name");
  pod["metadata"].update(
      {{"namespace", namespace_of(deployment)}, {"ownerReferences", Json::array({reference_to(deployment)})}});
  pod["metadata"]["labels"][template_label] = hash;
  return pod;
}

void keep_identity(Json& object) {
  object.erase("spec");
  object.erase("status");
  for (const char* field : {"annotations", "labels"}) object["metadata"].erase(field);
}

}  // namespace

DeploymentController::DeploymentController(const kube::Client& client)
    : client_(client),
      deployments_(
          client, kube::deployments,
          {.on_change = [this](const Json& deployment) { queue_.add(key_of(deployment)); }, .trim = keep_identity}),
      pods_(client, kube::pods,
            {.on_change =
                 [this](const Json& pod) { queue_.add({namespace_of(pod), text_at(controller_of(pod), "name")}); },
             .trim = keep_identity}),
      loop_(queue_, {.name = "deployment", .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) {
                       return reconcile(key);
                     }}) {}

// The caches only say when to look. The API is in this process, and a stale count of pods would start too many.
Result<> DeploymentController::reconcile(const ObjectKey& key) {
  Result<Json> deployment = client_.get(kube::deployments, key);
  if (!deployment || is_deleting(*deployment)) return kube::ignore_missing(deployment);
  std::vector<kube::Object> pods;
  TRY(client_.list(kube::pods, {.ns = key.ns, .labels = kube::format_selector(at(*deployment, "spec.selector"))},
                   [&](Json pod) {
                     if (text_at(controller_of(pod), "uid") == uid_of(*deployment)) {
                       pods.push_back(std::make_shared<const Json>(std::move(pod)));
                     }
                   }));

  const WallTime now = WallClock::now();
  Plan plan = plan_rollout(*deployment, pods, now);
  if (plan.recheck) queue_.add(key, *plan.recheck);
  Result<> created;
  if (integer_at(*deployment, "spec.replicas") > max_pods_per_deployment) {
    created = fail(Code::invalid, "one machine runs at most {} replicas of a Deployment", max_pods_per_deployment)
                  .next_step("ask for fewer");
  }
  for (std::int64_t i = 0; i < plan.create && created; ++i) {
    if (const Result<Json> pod = client_.create(kube::pods, new_pod(*deployment)); !pod) created = fail(pod.error());
  }
  for (const kube::Object& pod : plan.remove) {
    TRY(kube::ignore_missing(client_.remove(kube::pods, key_of(*pod), {.uid = uid_of(*pod)})));
  }

  if (!created) {
    const std::string reason(created.error().code == Code::no_space ? api::disk_full_reason : "FailedCreate");
    plan.status["conditions"].push_back(
        write_condition({"ReplicaFailure", true, reason, created.error().text()}, *deployment, now));
  }
  if (plan.status != at(*deployment, "status")) {
    (*deployment)["status"] = std::move(plan.status);
    TRY(client_.replace(kube::deployments, *deployment, "status"));
  }
  return failed_with(created, Code::invalid) ? Result<>() : created;
}

}  // namespace davit::standalone
