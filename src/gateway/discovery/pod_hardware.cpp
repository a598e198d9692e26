#include "gateway/discovery/pod_hardware.hpp"

#include "api/accelerators.hpp"
#include "api/group.hpp"
#include "base/quantity.hpp"

namespace davit::gateway {
namespace {

constexpr std::string_view instance_type_label = "node.kubernetes.io/instance-type";

double count_accelerators(const api::ResourceList& resources) {
  double count = 0;
  for (const auto& [name, amount] : api::accelerators_in(resources)) count += amount;
  return count;
}

void keep_priced_fields(api::Node& node) {
  node.metadata.annotations.clear();
  std::erase_if(node.metadata.labels, [](const auto& label) { return label.first != instance_type_label; });
  node.status = {.allocatable = node.status.allocatable};
}

// By GPUs, or else by processors. Where that is not known, it is the whole.
double share_of_node(double gpus, double processors, const api::Node* node) {
  if (node == nullptr) return 1;
  const double all =
      gpus > 0 ? count_accelerators(node->status.allocatable) : api::amount_of(node->status.allocatable, "cpu");
  const double held = gpus > 0 ? gpus : processors;
  return held > 0 && held < all ? held / all : 1;
}

}  // namespace

// A node is there long before its pods are ready, so only the first list of them changes an answer.
PodHardware::PodHardware(const kube::Client& client, const kube::Caches<api::VariantAutoscaling>& variants,
                         Options options)
    : variants_(variants),
      options_(std::move(options)),
      nodes_(
          client,
          kube::only_if(!options_.prices.empty() && options_.ns.empty() && !options_.describe_machine, {kube::nodes}),
          {.on_synced = options_.on_change, .trim = keep_priced_fields}) {}

Hardware PodHardware::of(const api::Pod& pod, const api::Endpoint& endpoint) {
  if (!api::is_placed(pod) || api::has_ended(pod) || api::is_group_worker(pod.metadata)) return {};
  Hardware hardware;
  double processors = 0;
  for (const api::Container& container : pod.spec.containers) {
    hardware.gpus += count_accelerators(container.limits);
    processors += api::amount_of(container.requests, "cpu");
  }
  const double shared_bytes = parse_quantity(pod.metadata.annotation(api::gpu_memory_annotation)).value_or(0);
  if (shared_bytes > 0 && options_.describe_machine) {
    const auto mebibytes = parse_number<double>(node_of(pod)->metadata.label("nvidia.com/gpu.memory"));
    hardware.gpus = mebibytes > 0 ? std::min(1.0, shared_bytes / (*mebibytes * (1 << 20))) : 1;
  }

  // A group's workers are like its leader, and have no route of their own to be counted by.
  const auto pods = static_cast<double>(api::group_size_of(pod.metadata));
  const double own_gpus = std::exchange(hardware.gpus, hardware.gpus * pods);

  if (endpoint.routing.token_prices) return hardware;
  if (const std::optional<double> cost = variant_cost(pod, endpoint)) {
    hardware.price = *cost;
  } else if (!options_.prices.empty()) {
    const api::NodePtr node = node_of(pod);
    hardware.price = instance_price(node.get(), endpoint) * share_of_node(own_gpus, processors, node.get()) * pods;
  }
  return hardware;
}

api::NodePtr PodHardware::node_of(const api::Pod& pod) {
  if (!options_.describe_machine) return nodes_.get({.name = pod.spec.node_name});
  if (!machine_) machine_ = std::make_shared<api::Node>(api::Node::read(options_.describe_machine()));
  return machine_;
}

// The autoscaler notes the labels of a variant's pods on it, unless its target is an endpoint.
std::optional<double> PodHardware::variant_cost(const api::Pod& pod, const api::Endpoint& endpoint) const {
  const std::string deployment =
      api::ScaleTargetRef{.kind = "Deployment", .key = api::deployment_of(endpoint.key)}.identity();
  for (const api::VariantAutoscalingPtr& variant : variants_.find(endpoint.key.ns)) {
    const auto selects_pod = [&] {
      const std::string& noted = variant->metadata.annotation(api::pod_labels_annotation);
      const StringMap labels = string_map_at(parse_json(noted).value_or(Json()));
      return !labels.empty() && std::ranges::includes(pod.metadata.labels, labels);
    };
    if (endpoint.model.empty() ? selects_pod() : variant->spec.target.identity() == deployment) {
      return variant->spec.stated_cost;
    }
  }
  return std::nullopt;
}

double PodHardware::instance_price(const api::Node* node, const api::Endpoint& endpoint) const {
  Strings types = endpoint.instance_types;
  if (node != nullptr) types.insert(types.begin(), node->metadata.label(instance_type_label));
  std::erase(types, "");
  types.emplace_back();
  for (const std::string& type : types) {
    if (const auto price = options_.prices.find(type); price != options_.prices.end()) return price->second;
  }
  return 0;
}

}  // namespace davit::gateway
