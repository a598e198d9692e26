#include "controllers/autoscale/scale_target.hpp"

#include <algorithm>

#include "api/endpoint.hpp"
#include "api/engine_access.hpp"
#include "api/pod.hpp"
#include "base/quantity.hpp"

namespace davit::controllers::autoscale {
namespace {

// For a count that someone else has changed. One that shows in the pods is read at once.
constexpr Duration read_interval = 15s;
constexpr Duration write_retry_interval = 2s;
constexpr Duration creation_timeout = 15s;
constexpr Duration longest_start = 1h;
constexpr std::array template_paths{"spec.template", "spec.leaderWorkerTemplate.leaderTemplate",
                                    "spec.leaderWorkerTemplate.workerTemplate"};
constexpr std::array accelerator_labels{"nvidia.com/gpu.product", "amd.com/gpu.product-name",
                                        "cloud.google.com/gke-accelerator"};

std::string accelerator_of(const Json& object) {
  for (const char* path : template_paths) {
    const Json& pod = at(at(object, path), "spec");
    for (const char* label : accelerator_labels) {
      if (const std::string& chosen = text_at(member(at(pod, "nodeSelector"), label)); !chosen.empty()) return chosen;
      for (const Json& term :
           list_at(pod, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")) {
        const Json& required = find_item(list_at(term, "matchExpressions"), "key", label);
        if (const Strings values = strings_at(required, "values");
            text_at(required, "operator") == "In" && !values.empty()) {
          return values.front();
        }
      }
    }
  }
  return {};
}

std::optional<WallTime> since(const Json& pod, std::string_view condition) {
  return parse_time(text_at(condition_of(pod, condition), "lastTransitionTime"));
}

}  // namespace

// A pod that shares a GPU counts as having one, since that is all that is known of its size.
void trim_scaled_pod(Json& pod) {
  double gpus = annotation_of(pod, api::gpu_memory_annotation).empty() ? 0 : 1;
  Json::array_t ports;
  for (const Json& container : list_at(pod, "spec.containers")) {
    for (const auto& [resource, amount] : members_at(container, "resources.limits")) {
      if (resource.ends_with("/gpu")) gpus += as_quantity(amount).value_or(0);
    }
    std::ranges::copy(list_at(container, "ports"), std::back_inserter(ports));
  }
  std::int64_t port = integer_at(find_item(ports, "name", "metrics"), "containerPort",
                                 ports.empty() ? 8000 : integer_at(ports.front(), "containerPort"));
  port = parse_number<std::uint16_t>(annotation_of(pod, "prometheus.io/port")).value_or(port);
  const std::string& path = annotation_of(pod, "prometheus.io/path");
  pod["spec"] = {{"gpus", gpus},
                 {"metricsPort", port},
                 {"metricsPath", path.starts_with('/') ? path : "/metrics"},
                 {"access", api::summarise_access(pod)}};
  place_at(pod, "metadata").erase("annotations");
}

ScaleTarget::ScaleTarget(const kube::Client& client, kube::PodSelections& selections, api::ScaleTargetRef reference)
    : client_(client),
      selections_(selections),
      reference_(std::move(reference)),
      owner_{reference_.key.ns, reference_.identity()} {}

ScaleTarget::~ScaleTarget() { selections_.release(owner_); }

Result<> ScaleTarget::refresh(TimePoint now) {
  std::optional<std::vector<kube::Object>> pods = selections_.select(owner_, selector_);
  const size_t staying =
      pods ? std::ranges::count_if(*pods, [](const kube::Object& pod) { return !is_deleting(*pod); }) : 0;
  if (std::exchange(pod_count_, staying) != staying || now >= read_due_) {
    outcome_ = read_scale();
    read_due_ = now + (outcome_ ? read_interval : write_retry_interval);
    if (failed_with(outcome_, Code::not_found)) resource_.reset();
    pods = selections_.select(owner_, selector_);
  }
  TRY(outcome_);
  if (!pods) return fail(Code::unavailable, "its pods have yet to be listed");
  count(*pods);
  // Pods that are refused, as by a quota, never appear.
  const int missing = desired_ - static_cast<int>(pod_count_);
  if (missing <= 0 || complete_at_ == TimePoint()) complete_at_ = now;
  if (now - complete_at_ > creation_timeout) summary_.blocked += missing;
  return {};
}

Result<> ScaleTarget::locate() {
  const bool is_deployment = reference_.kind == kube::endpoints.kind ||
                             (reference_.kind == kube::deployments.kind &&
                              (reference_.api_version.empty() || reference_.api_version.starts_with("apps/")));
  std::string group = reference_.kind == "LeaderWorkerSet" ? "leaderworkerset.x-k8s.io" : "apps";
  if (!reference_.api_version.empty()) group = cut(reference_.api_version, '/').first;
  resource_ = is_deployment ? kube::deployments : TRY(client_.locate(group, reference_.kind));
  return {};
}

// Davit may be allowed to scale a kind that it may not read.
void ScaleTarget::read_template() {
  const Result<Json> object = client_.get(*resource_, reference_.key);
  if (!object) return;
  accelerator_ = accelerator_of(*object);
  pod_labels_ = nullptr;
  for (const char* path : template_paths) {
    if (pod_labels_.is_null()) pod_labels_ = at(at(*object, path), "metadata.labels");
  }
}

Result<> ScaleTarget::read_scale() {
  if (!resource_) TRY(locate());
  read_template();
  const Json scale = TRY(client_.get(*resource_, reference_.key, "scale"));
  desired_ = static_cast<int>(integer_at(scale, "spec.replicas"));
  selector_ = text_at(scale, "status.selector");
  if (selector_.empty()) {
    return fail(Code::invalid, "its scale subresource has no selector, so its pods cannot be found");
  }
  return {};
}

void ScaleTarget::count(const std::vector<kube::Object>& pods) {
  summary_ = {.gpus = summary_.gpus};
  std::set<std::string> serving;
  for (const kube::Object& pod : pods) {
    if (api::has_ended(*pod)) continue;
    summary_.gpus = as_quantity(at(*pod, "spec.gpus")).value_or(0);
    const std::optional<api::Obstacle> obstacle = api::obstacle_of(*pod);
    const bool is_placed = !obstacle || condition_holds(*pod, "PodScheduled");
    if (is_placed) ++(is_deleting(*pod) ? summary_.leaving : summary_.placed);
    if (is_deleting(*pod)) continue;
    if (obstacle) {
      if (obstacle->kind != api::Obstacle::Kind::starting) ++summary_.blocked;
      const std::string why = obstacle->kind == api::Obstacle::Kind::unscheduled ? lowercase(obstacle->message) : "";
      if (why.contains("insufficient") && why.contains("gpu")) ++summary_.lacking_gpus;
      continue;
    }
    summary_.serving.push_back(pod);
    const auto placed_at = since(*pod, "PodScheduled");
    const auto ready_at = since(*pod, "Ready");
    serving.insert(uid_of(*pod));
    // One that was unready for a moment, long after its start, has not started again.
    const bool is_new = serving_ && !serving_->contains(uid_of(*pod)) && placed_at && ready_at;
    if (is_new && *ready_at - *placed_at < longest_start) summary_.starts.push_back(*ready_at - *placed_at);
  }
  serving_ = std::move(serving);
}

Result<> ScaleTarget::resize(int replicas, const std::function<double(const Json&)>& deletion_costs) {
  std::vector<kube::Object> pods = summary_.serving;
  std::ranges::stable_sort(pods, {}, [&](const kube::Object& pod) { return deletion_costs(*pod); });
  for (std::ptrdiff_t i = 0; replicas > 0 && i < std::ssize(pods) - replicas; ++i) {
    const Json mark{{"metadata", {{"annotations", {{"controller.kubernetes.io/pod-deletion-cost", "-1000"}}}}}};
    // Without the mark, another pod goes, and is drained just the same.
    std::ignore = client_.merge_patch(kube::pods, key_of(*pods[i]), mark);
  }
  Json scale = kube::Resource{"autoscaling/v1", "Scale"}.stub(reference_.key);
  scale["spec"]["replicas"] = replicas;
  TRY(client_.apply(*resource_, scale, api::scale_manager, "scale"));
  desired_ = replicas;
  return {};
}

}  // namespace davit::controllers::autoscale
