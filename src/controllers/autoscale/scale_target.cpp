#include "controllers/autoscale/scale_target.hpp"

#include <algorithm>

#include "api/accelerators.hpp"
#include "api/endpoint.hpp"
#include "api/pod.hpp"

namespace davit::controllers::autoscale {
namespace {

// For a count that someone else has changed. One that shows in the pods is read at once.
constexpr Duration read_interval = 15s;
constexpr Duration write_retry_interval = 2s;
constexpr Duration creation_timeout = 15s;
constexpr Duration longest_start = 1h;

// A pod that shares a GPU counts as having one, since that is all that is known of its size.
void count_gpus(const api::Pod& pod, PodSummary& summary) {
  summary.gpus = pod.metadata.annotation(api::gpu_memory_annotation).empty() ? 0 : 1;
  summary.gpu_resource = api::gpu_resource;
  for (const api::Container& container : pod.spec.containers) {
    for (const auto& [resource, amount] : api::accelerators_in(container.limits)) {
      summary.gpus += amount;
      summary.gpu_resource = resource;
    }
  }
}

void keep_scaling_fields(api::Pod& pod) {
  std::erase_if(pod.metadata.annotations, [](const auto& annotation) {
    return annotation.first != api::gpu_memory_annotation && !annotation.first.starts_with("prometheus.io/");
  });
  pod.spec.init_containers.clear();
  for (api::Container& container : pod.spec.containers) container.requests.clear();
}

}  // namespace

ScaleTarget::ScaleTarget(const kube::Client& client, kube::PodsBySelector& pods, api::ScaleTargetRef reference)
    : client_(client),
      pods_(pods),
      reference_(std::move(reference)),
      owner_{reference_.key.ns, reference_.identity()} {}

ScaleTarget::~ScaleTarget() { pods_.release(owner_); }

Result<> ScaleTarget::refresh(TimePoint now) {
  std::optional<api::Pods> pods = pods_.select(owner_, selector_);
  const size_t staying =
      pods ? std::ranges::count_if(*pods, [](const api::PodPtr& pod) { return !pod->metadata.is_deleting(); }) : 0;
  if (std::exchange(pod_count_, staying) != staying || now >= read_due_) {
    outcome_ = read_scale();
    read_due_ = now + (outcome_ ? read_interval : write_retry_interval);
    if (failed_with(outcome_, Code::not_found)) resource_.reset();
    pods = pods_.select(owner_, selector_);
  }
  TRY(outcome_);
  if (!pods) return fail(Code::unavailable, "its pods have yet to be listed");
  summarise(*pods);
  // Pods that are refused, as by a quota, never appear.
  const int missing = desired_ - static_cast<int>(pod_count_);
  if (missing <= 0 || complete_at_ == TimePoint()) complete_at_ = now;
  if (now - complete_at_ > creation_timeout) summary_.blocked += missing;
  return {};
}

Result<> ScaleTarget::locate() {
  const bool is_deployment = reference_.kind == kube::endpoint_configs.kind ||
                             (reference_.kind == kube::deployments.kind &&
                              (reference_.api_version.empty() || reference_.api_version.starts_with("apps/")));
  std::string group = reference_.kind == "LeaderWorkerSet" ? "leaderworkerset.x-k8s.io" : "apps";
  if (!reference_.api_version.empty()) group = cut(reference_.api_version, '/').first;
  resource_ = is_deployment ? kube::deployments : TRY(client_.locate(group, reference_.kind));
  return {};
}

Result<> ScaleTarget::read_scale() {
  if (!resource_) TRY(locate());
  // Davit may be allowed to scale a kind that it may not read.
  if (const Result<Json> object = client_.get(*resource_, reference_.key)) {
    template_ = api::TemplateSummary::read(*object);
  }
  api::Scale scale = api::Scale::read(TRY(client_.get(*resource_, reference_.key, "scale")));
  desired_ = scale.replicas;
  selector_ = std::move(scale.selector);
  if (selector_.empty()) {
    return fail(Code::invalid, "its scale subresource has no selector, so its pods cannot be found");
  }
  return {};
}

void ScaleTarget::summarise(const api::Pods& pods) {
  summary_ = {.gpus = summary_.gpus, .gpu_resource = summary_.gpu_resource};
  std::set<std::string> serving;
  for (const api::PodPtr& pod : pods) {
    if (api::has_ended(*pod)) continue;
    count_gpus(*pod, summary_);
    const std::optional<api::NotReadyReason> not_ready = api::why_not_ready(*pod);
    const bool is_placed = !not_ready || pod->status.conditions.is_true("PodScheduled");
    if (is_placed) ++(pod->metadata.is_deleting() ? summary_.leaving : summary_.placed);
    if (pod->metadata.is_deleting()) continue;
    if (not_ready) {
      if (not_ready->kind != api::NotReadyReason::Kind::starting) ++summary_.blocked;
      const std::string why =
          not_ready->kind == api::NotReadyReason::Kind::unscheduled ? lowercase(not_ready->message) : "";
      const bool names_gpus = why.contains("gpu") || why.contains(lowercase(summary_.gpu_resource));
      if (why.contains("insufficient") && names_gpus) ++summary_.lacking_gpus;
      continue;
    }
    summary_.serving.push_back(pod);
    const auto placed_at = pod->status.conditions.get("PodScheduled").last_transition_time;
    const auto ready_at = pod->status.conditions.get("Ready").last_transition_time;
    serving.insert(pod->metadata.uid);
    // One that was unready for a moment, long after its start, has not started again.
    const bool is_new = serving_ && !serving_->contains(pod->metadata.uid) && placed_at && ready_at;
    if (is_new && *ready_at - *placed_at < longest_start) summary_.starts.push_back(*ready_at - *placed_at);
  }
  serving_ = std::move(serving);
}

Result<> ScaleTarget::resize(int replicas, const std::map<std::string, double>& deletion_costs) {
  api::Pods pods = summary_.serving;
  std::ranges::stable_sort(pods, {}, [&](const api::PodPtr& pod) {
    const auto cost = deletion_costs.find(pod->metadata.key.name);
    return cost == deletion_costs.end() ? 0 : cost->second;
  });
  for (std::ptrdiff_t i = 0; replicas > 0 && i < std::ssize(pods) - replicas; ++i) {
    const Json mark{{"metadata", {{"annotations", {{"controller.kubernetes.io/pod-deletion-cost", "-1000"}}}}}};
    // Without the mark, another pod goes, and is drained just the same.
    std::ignore = client_.merge_patch(kube::pods, pods[i]->metadata.key, mark);
  }
  Json scale = kube::Resource{"autoscaling/v1", "Scale"}.stub(reference_.key);
  scale["spec"]["replicas"] = replicas;
  TRY(client_.apply(*resource_, scale, api::scale_manager, "scale"));
  desired_ = replicas;
  return {};
}

ScaleTargets::ScaleTargets(const kube::Client& client)
    : client_(client), pods_(client, keep_scaling_fields, [](const ObjectKey& /*owner*/) {}) {}

Result<ScaleTarget*> ScaleTargets::resolve(const api::ScaleTargetRef& reference, TimePoint now) {
  ScaleTarget& target = targets_.get(reference.identity(), client_, pods_, reference);
  TRY(target.refresh(now));
  return &target;
}

}  // namespace davit::controllers::autoscale
