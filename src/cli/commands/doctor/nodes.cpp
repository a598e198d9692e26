// What a cluster's nodes offer: accelerators and their drivers, and disk.
#include "api/accelerators.hpp"
#include "api/node.hpp"
#include "base/quantity.hpp"
#include "cli/commands/doctor/cluster.hpp"
#include "controllers/endpoint/cluster_traits.hpp"

namespace davit::cli::doctor {
namespace {

// A model of 8 billion parameters takes 15 GiB, and vLLM's image as much again.
constexpr double comfortable_node_disk = 40.0 * (1 << 30);

// These are put there by clouds and by Node Feature Discovery, whether or not there is a driver.
constexpr std::array card_labels{"nvidia.com/gpu.present",
                                 "feature.node.kubernetes.io/pci-10de.present",
                                 "feature.node.kubernetes.io/pci-0302_10de.present",
                                 "cloud.google.com/gke-accelerator",
                                 "k8s.amazonaws.com/accelerator",
                                 "karpenter.k8s.aws/instance-gpu-name",
                                 "eks.amazonaws.com/instance-gpu-name",
                                 "kubernetes.azure.com/accelerator"};

struct NodeSurvey {
  Strings usable;
  api::ResourceList accelerators;
  Strings without_driver;
  Strings under_disk_pressure;
  double largest_disk = 0;
  // Those whose containerd does not use NVIDIA's runtime unless a pod asks.
  Strings need_runtime_class;
  Strings with_read_only_mnt;

  void add(const Json& object) {
    const api::Node node = api::Node::read(object);
    const std::string& name = node.metadata.key.name;
    if (node.metadata.label("kubernetes.io/os") == "windows") return;
    if (node.status.conditions.is_true("DiskPressure")) under_disk_pressure.push_back(name);
    if (!node.is_ready()) return;
    usable.push_back(name);
    largest_disk = std::max(largest_disk, api::amount_of(node.status.allocatable, "ephemeral-storage"));
    const api::ResourceList own = api::accelerators_in(node.status.allocatable);
    for (const auto& [resource, count] : own) accelerators[resource] += count;
    const auto marks_card = [&](const char* label) {
      return node.metadata.labels.contains(label) && node.metadata.label(label) != "false";
    };
    if (own.empty() && std::ranges::any_of(card_labels, marks_card)) without_driver.push_back(name);

    const std::string& system = text_at(object, "status.nodeInfo.osImage");
    const bool is_k3s = text_at(object, "status.nodeInfo.kubeletVersion").contains("+k3s");
    const bool has_nvidia =
        std::ranges::any_of(own, [](const auto& entry) { return entry.first.starts_with("nvidia.com/"); });
    if (has_nvidia && (is_k3s || system.starts_with("Talos"))) need_runtime_class.push_back(name);
    if (system.starts_with("Container-Optimized OS") || system.starts_with("Talos")) with_read_only_mnt.push_back(name);
  }
};

// Devices that are handed out by claims are listed in ResourceSlices, and not in their node's status.
Result<> add_claimable_gpus(const Cluster& cluster, NodeSurvey& nodes) {
  const Result<kube::Resource> slices = cluster.client.locate("resource.k8s.io", "ResourceSlice");
  if (failed_with(slices, Code::not_found)) return {};
  TRY(cluster.client.list(TRY(slices), {}, [&](const Json& slice) {
    const std::string& driver = text_at(slice, "spec.driver");
    if (!driver.contains("gpu")) return;
    nodes.accelerators[driver] += static_cast<double>(list_at(slice, "spec.devices").size());
    std::erase(nodes.without_driver, text_at(slice, "spec.nodeName"));
  }));
  return {};
}

Result<> add_gpu_findings(const Cluster& cluster, const NodeSurvey& nodes, Findings& findings) {
  Strings offered;
  for (const auto& [resource, count] : nodes.accelerators) offered.push_back(fmt::format("{} {}", count, resource));
  const std::string install = "install the driver and the device plugin, as NVIDIA's GPU Operator does";
  if (!offered.empty()) findings.push_back(ok("gpus", "the nodes offer " + join(offered, ", ")));
  if (!nodes.without_driver.empty()) {
    findings.push_back(
        fault("gpus", "there are cards, but none is offered, on " + list_some(nodes.without_driver), install));
  } else if (offered.empty()) {
    findings.push_back(warning("gpus", "no node offers a GPU or another accelerator",
                               "add such nodes, or let an autoscaler; on those that you have, " + install));
  }
  if (nodes.need_runtime_class.empty()) return {};
  if (!TRY(controllers::endpoint::ClusterTraits::read(cluster.client, cluster.ns)).has_nvidia_runtime_class) {
    findings.push_back(fault("gpus",
                             "pods need a RuntimeClass to see the GPUs of " + list_some(nodes.need_runtime_class),
                             "create the RuntimeClass nvidia, with the handler nvidia"));
  }
  return {};
}

Result<std::string> cache_path(const Cluster& cluster) {
  if (!cluster.is_installed()) return "/mnt/models";
  if (cluster.agent_namespace().empty()) return "";
  for (const Json& agents :
       TRY(cluster.client.list(kube::daemon_sets, {cluster.agent_namespace(), "app.kubernetes.io/name=davit"}))) {
    return text_at(find_item(list_at(agents, "spec.template.spec.volumes"), "name", "models"), "hostPath.path");
  }
  return "";
}

Result<> add_disk_findings(const Cluster& cluster, const NodeSurvey& nodes, Findings& findings) {
  const std::string room = fmt::format("the largest node has {} for images and weights",
                                       format_bytes(static_cast<std::uint64_t>(nodes.largest_disk)));
  findings.push_back(nodes.largest_disk >= comfortable_node_disk
                         ? ok("disk", room)
                         : warning("disk", room, "give nodes larger disks, or keep weights in a cache or a claim"));
  if (!nodes.under_disk_pressure.empty()) {
    findings.push_back(fault("disk", "pods are evicted for want of disk on " + list_some(nodes.under_disk_pressure),
                             "free space there, or give those nodes larger disks"));
  }
  if (!nodes.with_read_only_mnt.empty() && TRY(cache_path(cluster)).starts_with("/mnt/models")) {
    findings.push_back(
        warning("disk", "/mnt is read-only on " + list_some(nodes.with_read_only_mnt),
                "before you make a cache, set the chart's cache.path to a folder such as /var/lib/davit"));
  }
  return {};
}

}  // namespace

Result<Findings> check_nodes(const Cluster& cluster) {
  NodeSurvey nodes;
  TRY(cluster.client.list(kube::nodes, {}, [&](const Json& node) { nodes.add(node); }));
  if (nodes.usable.empty()) {
    return Findings{
        warning("nodes", "no Linux node is ready", "add one, unless an autoscaler adds them for pods that wait")};
  }
  Findings findings{ok("nodes", counted(std::ssize(nodes.usable), "Linux node") + " ready")};
  TRY(add_claimable_gpus(cluster, nodes));
  TRY(add_gpu_findings(cluster, nodes, findings));
  TRY(add_disk_findings(cluster, nodes, findings));
  return findings;
}

}  // namespace davit::cli::doctor
