#include "controllers/instance/capacity.hpp"

#include <cmath>

#include "api/pod.hpp"

namespace davit::controllers::instance {
namespace {

constexpr double whole_card = 100;

double total_of(const NodeUsage& usage, const std::string& resource) {
  double total = 0;
  for (const api::ResourceList& pod : usage.pods) total += api::amount_of(pod, resource);
  return total;
}

// In percent of a card.
double cards_taken(const api::ResourceList& pod, const Hardware& hardware) {
  const std::string& base = hardware.resource;
  double share = whole_card;
  if (hardware.device_manager == DeviceManager::hami && pod.contains(base + "mem-percentage")) {
    share = pod.at(base + "mem-percentage");
  }
  if (hardware.device_manager == DeviceManager::hami && pod.contains(base + "mem") && hardware.card_mebibytes > 0) {
    share = whole_card * pod.at(base + "mem") / static_cast<double>(hardware.card_mebibytes);
  }
  return api::amount_of(pod, base) * share + api::amount_of(pod, base + ".sliced.memory-percentage");
}

struct Availability {
  double capacity = 0;
  double remaining = 0;
  double once = 0;

  // One request can have at most `most`, and only what one node has left.
  void add(double all, double taken, double most = HUGE_VAL) {
    const double left = std::floor(std::max(all - taken, 0.0));
    capacity += std::floor(all);
    remaining += left;
    once = std::max(once, std::min(left, most));
  }

  [[nodiscard]] Json json() const {
    const auto text = [](double amount) { return fmt::format("{:.0f}", amount); };
    return {{"capacity", text(capacity)}, {"remaining", text(remaining)}, {"onceMaxRequest", text(once)}};
  }
};

Json describe_card(const api::Node& node) {
  const Hardware hardware = read_hardware(node);
  const auto label = [&](const char* suffix) { return node.metadata.label(hardware.resource + suffix); };
  Json detail{{"manufacturer", hardware.manufacturer}};
  set_unless_empty(detail, "product", hardware.product);
  set_unless_empty(detail, "family", label(".family"));
  if (hardware.card_mebibytes > 0) detail["memory"] = fmt::format("{}Mi", hardware.card_mebibytes);
  if (!label(".compute.major").empty()) {
    detail["computeCapability"] = label(".compute.major") + '.' + label(".compute.minor");
  }
  return detail;
}

Json count_accelerators(const std::vector<NodeUsage>& nodes) {
  Availability cards;
  Availability slices;
  Availability partitions;
  std::map<std::string, Availability> profiles;
  for (const NodeUsage& usage : nodes) {
    const Hardware hardware = read_hardware(usage.node);
    double taken = 0;
    for (const api::ResourceList& pod : usage.pods) taken += cards_taken(pod, hardware);
    const auto all = static_cast<double>(hardware.cards);
    cards.add(all, std::ceil(taken / whole_card));
    if (hardware.offers_slices) slices.add(all * whole_card, taken, whole_card);
    for (const auto& [profile, count] : hardware.partitions) {
      for (Availability* availability : {&partitions, &profiles[profile]}) {
        availability->add(static_cast<double>(count), total_of(usage, hardware.partition_resource(profile)), 1);
      }
    }
  }
  Json status{{"accelerator", cards.json()},
              {"acceleratorSliced", slices.json()},
              {"acceleratorPartitioned", partitions.json()}};
  for (const auto& [profile, availability] : profiles) {
    const auto entry = [&name = profile](double count) { return Json{{"name", name}, {"count", std::lround(count)}}; };
    status["acceleratorPartitioned"]["remainingProfiles"].push_back(entry(availability.remaining));
    status["acceleratorPartitioned"]["allocatedProfiles"].push_back(
        entry(availability.capacity - availability.remaining));
  }
  if (!nodes.empty()) status["detail"] = describe_card(nodes.front().node);
  return status;
}

}  // namespace

PodUsage PodUsage::read(const Json& object) {
  const api::Pod pod = api::Pod::read(object);
  PodUsage usage{.is_placed = pod.status.conditions.is_true("PodScheduled") && !api::has_ended(pod),
                 .node = pod.spec.node_name};
  for (const api::Container& container : pod.spec.containers) {
    // A limit stands for the request that is left out.
    api::ResourceList amounts = container.requests;
    amounts.insert(container.limits.begin(), container.limits.end());
    for (const auto& [resource, amount] : amounts) usage.requests[resource] += amount;
  }
  return usage;
}

Json render_type_status(const api::InstanceType& type, const std::vector<NodeUsage>& nodes) {
  Json status = type.spec.acceleratable ? count_accelerators(nodes) : Json::object();
  Availability cores;
  for (const NodeUsage& usage : nodes) {
    cores.add(api::amount_of(usage.node.status.allocatable, "cpu"), total_of(usage, "cpu"));
  }
  status["cpu"] = cores.json();
  status["phase"] = nodes.empty() || type.spec.inactive ? "Inactive" : "Active";
  if (nodes.empty()) status["phaseMessage"] = "no ready node is of this type";
  return status;
}

}  // namespace davit::controllers::instance
