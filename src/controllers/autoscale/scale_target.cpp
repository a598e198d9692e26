#include "controllers/autoscale/scale_target.hpp"

#include <algorithm>

#include "api/accelerators.hpp"
#include "api/endpoint.hpp"
#include "api/group.hpp"

namespace davit::controllers::autoscale {
namespace {

// For a count that someone else has changed. One that shows in the pods is read at once.
constexpr Duration read_interval = 15s;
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
  summary.gpus *= static_cast<double>(api::group_size_of(pod.metadata));
}

void keep_scaling_fields(api::Pod& pod) {
  std::erase_if(pod.metadata.annotations, [](const auto& annotation) {
    return annotation.first != api::gpu_memory_annotation && !annotation.first.starts_with("prometheus.io/");
  });
  pod.spec.init_containers.clear();
  for (api::Container& container : pod.spec.containers) container.requests.clear();
}

}  // namespace

ScaleTarget::ScaleTarget(ApiCalls& calls, kube::PodsBySelector& pods, api::ScaleTargetRef reference)
    : calls_(calls), pods_(pods), reference_(std::move(reference)), owner_{reference_.key.ns, reference_.identity()} {}

ScaleTarget::~ScaleTarget() { pods_.release(owner_); }

Result<> ScaleTarget::refresh(TimePoint now) {
  finish_write();
  finish_read(now);
  const std::optional<api::Pods> pods = own_pods();
  const size_t staying =
      pods ? std::ranges::count_if(*pods, [](const api::PodPtr& pod) { return !pod->metadata.is_deleting(); }) : 0;
  if (std::exchange(pod_count_, staying) != staying) read_due_ = now;
  if (now >= read_due_ && !read_.valid() && !is_resizing()) {
    read_due_ = now + read_interval;
    start_read();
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

void ScaleTarget::finish_write() {
  if (has_ended(write_) && std::exchange(write_, {}).get()) desired_ = written_;
}

void ScaleTarget::finish_read(TimePoint now) {
  std::optional<Result<ScaleReading>> result = take_result(read_);
  if (!result || is_read_outdated_) return;
  if (!*result) {
    outcome_ = fail(result->error());
    read_due_ = now + retry_interval;
    if (failed_with(outcome_, Code::not_found)) resource_.reset();
    return;
  }
  ScaleReading& reading = **result;
  outcome_ = {};
  resource_ = std::move(reading.resource);
  desired_ = reading.scale.replicas;
  selector_ = std::move(reading.scale.selector);
  if (reading.pod_template) template_ = std::move(*reading.pod_template);
}

void ScaleTarget::start_read() {
  is_read_outdated_ = false;
  const auto read = [target = reference_, resource = resource_](const kube::Client& client) {
    return read_scale(client, target, resource);
  };
  const std::string& ns = reference_.key.ns;
  read_ = outcome_ ? calls_.start(ns, read) : calls_.start_urgent(ns, {.subject = reference_.identity()}, read);
}

// A selector cannot change, so one from before a model was split takes in the prefill pods too.
std::optional<api::Pods> ScaleTarget::own_pods() {
  std::optional<api::Pods> pods = pods_.select(owner_, selector_);
  if (!pods) return pods;
  const auto is_prefill = [](const api::PodPtr& pod) { return api::role_of(pod->metadata) == api::Role::prefill; };
  if (!template_.pod_labels.is_null()) {
    summary_.is_prefill = api::role_of({.labels = string_map_at(template_.pod_labels)}) == api::Role::prefill;
  } else if (!pods->empty()) {
    summary_.is_prefill = std::ranges::all_of(*pods, is_prefill);
  }
  if (!summary_.is_prefill) std::erase_if(*pods, is_prefill);
  return pods;
}

void ScaleTarget::summarise(const api::Pods& pods) {
  summary_ = {.gpus = summary_.gpus,
              .gpu_resource = summary_.gpu_resource,
              .is_prefill = summary_.is_prefill,
              .transfer = summary_.transfer};
  std::set<std::string> serving;
  for (const api::PodPtr& pod : pods) {
    if (api::has_ended(*pod)) continue;
    count_gpus(*pod, summary_);
    summary_.transfer = pod->transfer.protocol;
    const std::optional<api::NotReadyReason> not_ready = api::why_not_ready(*pod);
    const bool is_placed =
        !not_ready || (pod->status.conditions.is_true("PodScheduled") && !api::group_lacks_room(*pod));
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

std::shared_future<Result<>> ScaleTarget::resize(int replicas, const std::map<std::string, double>& deletion_costs) {
  api::Pods pods = summary_.serving;
  std::ranges::stable_sort(pods, {}, [&](const api::PodPtr& pod) {
    const auto cost = deletion_costs.find(pod->metadata.key.name);
    return cost == deletion_costs.end() ? 0 : cost->second;
  });
  std::vector<ObjectKey> leaving;
  for (std::ptrdiff_t i = 0; replicas > 0 && i < std::ssize(pods) - replicas; ++i) {
    leaving.push_back(pods[i]->metadata.key);
  }
  is_read_outdated_ = true;
  written_ = replicas;
  write_ =
      calls_.start_urgent(reference_.key.ns, {.is_hurried = true},
                          [resource = *resource_, key = reference_.key, replicas, leaving](const kube::Client& client) {
                            return write_scale(client, resource, key, replicas, leaving);
                          });
  return write_;
}

ScaleTargets::ScaleTargets(const kube::Client& client, ApiCalls& calls)
    : calls_(calls),
      pods_(client, keep_scaling_fields, [&calls](const ObjectKey& owner) { calls.announce(owner.name); }) {}

Result<ScaleTarget*> ScaleTargets::resolve(const api::ScaleTargetRef& reference, TimePoint now) {
  const std::string& identity = *wanted_.insert(reference.identity()).first;
  ScaleTarget& target = targets_.try_emplace(identity, calls_, pods_, reference).first->second;
  TRY(target.refresh(now));
  return &target;
}

void ScaleTargets::sweep() {
  std::erase_if(targets_,
                [this](const auto& each) { return !wanted_.contains(each.first) && !each.second.is_writing(); });
  wanted_.clear();
}

}  // namespace davit::controllers::autoscale
