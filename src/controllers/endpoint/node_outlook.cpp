#include "controllers/endpoint/node_outlook.hpp"

#include <algorithm>

namespace davit::controllers::endpoint {
namespace {

// kube-scheduler backs off from a pod for this long, so it may not yet have seen room that has been freed.
constexpr Duration scheduler_backoff = 10s;
// Both autoscalers say when they will add no node, but Cluster Autoscaler says nothing of a pod that fits one that it
// has asked for already. Both give a node this long to arrive.
constexpr Duration provisioning_limit = 15min;
constexpr size_t max_pods_asked_about = 3;

using MeaningOf = std::optional<NodeOutlook::Kind> (*)(const Json& event);

std::optional<NodeOutlook::Kind> said_by_cluster_autoscaler(const Json& event) {
  const std::string& reason = text_at(event, "reason");
  if (reason == "TriggeredScaleUp") return NodeOutlook::Kind::coming;
  // Another group of nodes is tried next.
  if (reason == "FailedScaleUp") return NodeOutlook::Kind::undecided;
  if (reason == "NotTriggerScaleUp") return NodeOutlook::Kind::refused;
  return std::nullopt;
}

std::optional<NodeOutlook::Kind> said_by_karpenter(const Json& event) {
  const std::string& reason = text_at(event, "reason");
  if (reason == "Nominated") return NodeOutlook::Kind::coming;
  // Every scheduler gives this reason too. EKS Auto Mode runs Karpenter under a name of its own.
  const std::string source = text_at_or(event, "reportingComponent", text_at(event, "source.component"));
  const bool is_karpenters = source.contains("karpenter") || source.starts_with("eks-auto-mode");
  if (reason == "FailedScheduling" && is_karpenters) return NodeOutlook::Kind::refused;
  return std::nullopt;
}

WallTime last_seen(const Json& event) {
  WallTime latest;
  for (const char* path : {"metadata.creationTimestamp", "eventTime", "lastTimestamp", "series.lastObservedTime"}) {
    latest = std::max(latest, parse_time(text_at(event, path)).value_or(WallTime()));
  }
  return latest;
}

// Of one autoscaler. Empty if it has said nothing, and is not known to run.
std::optional<NodeOutlook> last_word(const std::vector<Json>& events, MeaningOf meaning_of, bool is_running) {
  std::optional<NodeOutlook> word;
  if (is_running) word = {NodeOutlook::Kind::undecided};
  // Times are whole seconds, and of two in the same second the more hopeful holds.
  std::optional<std::pair<WallTime, NodeOutlook::Kind>> latest;
  for (const Json& event : events) {
    const std::optional<NodeOutlook::Kind> kind = meaning_of(event);
    if (!kind || std::pair(last_seen(event), *kind) < latest) continue;
    latest = {last_seen(event), *kind};
    word = {*kind, shorten(text_at(event, "message"), 300)};
  }
  return word;
}

Result<NodeOutlook::Autoscalers> find_autoscalers(const kube::Client& client) {
  const Json status =
      TRY(kube::null_if_hidden(client.get(kube::config_maps, {"kube-system", "cluster-autoscaler-status"})));
  const Result<kube::Resource> pools = client.locate("karpenter.sh", "NodePool");
  if (!pools && pools.error().retryable()) return fail(pools.error());
  return NodeOutlook::Autoscalers{!status.is_null(), pools.has_value()};
}

}  // namespace

NodeOutlook NodeOutlook::read(const api::Pod& pod, const std::vector<Json>& events, Autoscalers running) {
  if (const std::string& node = pod.status.nominated_node_name; !node.empty()) {
    return {Kind::coming, "it is nominated for " + node};
  }
  const auto first = last_word(events, said_by_cluster_autoscaler, running.cluster_autoscaler);
  const auto second = last_word(events, said_by_karpenter, running.karpenter);
  return first && (!second || first->kind > second->kind) ? *first : second.value_or(NodeOutlook());
}

Result<NodeOutlook> NodeOutlook::find(const kube::Client& client, const api::Pods& pods) {
  std::vector<NodeOutlook> outlooks;
  for (const api::PodPtr& pod : pods) {
    if (pod->metadata.is_deleting() || !pod->status.conditions.is_false("PodScheduled")) continue;
    const Result<std::vector<Json>> events =
        client.list(kube::events, {.ns = pod->metadata.key.ns, .fields = "involvedObject.uid=" + pod->metadata.uid});
    // What cannot be read may have said anything.
    if (failed_with(events, Code::denied)) return read(*pod, {}, {true, true});
    const Autoscalers running = TRY(find_autoscalers(client));
    outlooks.push_back(read(*pod, TRY(events), running));
    if (outlooks.size() == max_pods_asked_about) break;
  }
  return outlooks.empty() ? NodeOutlook() : std::ranges::max(outlooks, {}, &NodeOutlook::kind);
}

bool NodeOutlook::rules_out_node(Duration waited, Duration node_wait) const {
  switch (kind) {
    case Kind::refused: return waited >= std::min(node_wait, scheduler_backoff);
    case Kind::silent: return waited >= node_wait;
    case Kind::undecided: return waited >= std::max(node_wait, provisioning_limit);
    case Kind::coming: return false;
  }
  std::unreachable();
}

}  // namespace davit::controllers::endpoint
