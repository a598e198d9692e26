#include "controllers/autoscale/scale_subresource.hpp"

#include "api/endpoint.hpp"

namespace davit::controllers::autoscale {
namespace {

Result<kube::Resource> locate(const kube::Client& client, const api::ScaleTargetRef& target) {
  const bool is_deployment = target.kind == kube::endpoint_configs.kind ||
                             (target.kind == kube::deployments.kind &&
                              (target.api_version.empty() || target.api_version.starts_with("apps/")));
  if (is_deployment) return kube::deployments;
  std::string group = target.kind == "LeaderWorkerSet" ? "leaderworkerset.x-k8s.io" : "apps";
  if (!target.api_version.empty()) group = cut(target.api_version, '/').first;
  return client.locate(group, target.kind);
}

}  // namespace

Result<ScaleReading> read_scale(const kube::Client& client, const api::ScaleTargetRef& target,
                                std::optional<kube::Resource> resource) {
  if (!resource) resource = TRY(locate(client, target));
  ScaleReading reading{.resource = *resource};
  if (const Result<Json> object = client.get(*resource, target.key)) {
    reading.pod_template = api::TemplateSummary::read(*object);
  }
  reading.scale = api::Scale::read(TRY(client.get(*resource, target.key, "scale")));
  if (reading.scale.selector.empty()) {
    return fail(Code::invalid, "its scale subresource has no selector, so its pods cannot be found");
  }
  return reading;
}

Result<> write_scale(const kube::Client& client, const kube::Resource& resource, const ObjectKey& target, int replicas,
                     const std::vector<ObjectKey>& leaving) {
  const Json mark{{"metadata", {{"annotations", {{"controller.kubernetes.io/pod-deletion-cost", "-1000"}}}}}};
  // Without the mark, another pod goes, and is drained just the same.
  for (const ObjectKey& pod : leaving) std::ignore = client.merge_patch(kube::pods, pod, mark);
  Json scale = kube::Resource{"autoscaling/v1", "Scale"}.stub(target);
  scale["spec"]["replicas"] = replicas;
  TRY(client.apply(resource, scale, api::scale_manager, "scale"));
  return {};
}

}  // namespace davit::controllers::autoscale
